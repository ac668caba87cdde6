#include "api/catalog.h"

#include <atomic>
#include <vector>

#include "symbols/resolver.h"

namespace branchline::api {
namespace {

std::atomic<uint64_t> spaces_made = 0;

}  // namespace

const char* Catalog::name(std::string_view text) {
  const std::lock_guard lock(mutex_);
  return intern(text);
}

const char* Catalog::intern(std::string_view text) {
  const auto found = names_.find(text);
  return (found != names_.end() ? found : names_.emplace(text).first)->c_str();
}

const branchline_thread& Catalog::thread(const history::Thread& thread) {
  const std::lock_guard lock(mutex_);
  uint64_t& space = spaces_[thread.memory.version];
  if (space == 0) space = ++spaces_made;
  const Thread entry{{thread.pid, thread.tid, intern(thread.comm)}, this, thread.memory, space};
  return threads_.try_emplace({entry.pid, entry.tid, entry.name, space}, entry).first->second;
}

const branchline_symbol& Catalog::resolve(const branchline_thread& thread, uint64_t address) {
  constexpr int kSlotBits = 14;
  constexpr uint64_t kHashFactor = 0x9e3779b97f4a7c15;
  struct Slot {
    uint64_t space = 0;
    uint64_t address = 0;
    const branchline_symbol* symbol = nullptr;
  };
  // No number of a space is used twice, so what a closed recording left here never matches.
  thread_local std::vector<Slot> slots(size_t{1} << kSlotBits);

  const auto& own = static_cast<const Thread&>(thread);
  Slot& slot = slots[((address + (own.space << 20)) * kHashFactor) >> (64 - kSlotBits)];
  if (slot.space != own.space || slot.address != address) {
    slot = {own.space, address, &own.catalog->look_up(own.memory, address)};
  }
  return *slot.symbol;
}

const branchline_symbol& Catalog::look_up(const history::Memory& memory, uint64_t address) {
  using perfdata::CpuMode;
  const std::shared_lock loading(loading_);
  const InputWatch::Scope scope(watch_);
  const symbols::Location location = symbols::resolve(
      images_, memory, address, address >= kernel_start_ ? CpuMode::kKernel : CpuMode::kUser);
  branchline_symbol symbol{};
  if (location.symbol != nullptr) {
    symbol.start = address - location.symbol_offset;
    symbol.size = location.symbol->size;
    symbol.file_offset = location.relative_address - location.symbol_offset;
  } else if (location.image != nullptr) {
    symbol.start = location.mapping.start;
    symbol.size = location.mapping.end - location.mapping.start;
    symbol.file_offset = location.mapping.file_offset;
  }
  const std::lock_guard lock(mutex_);
  symbol.name = intern(location.symbol != nullptr ? location.symbol->name : "");
  symbol.file = intern(location.image != nullptr ? location.image->long_name() : "");
  const auto [entry, is_new] = symbols_.try_emplace(
      {symbol.name, symbol.file, symbol.start, symbol.size, symbol.file_offset}, symbol);
  if (is_new && location.image != nullptr && !location.image->has_symbols()) {
    if (const std::string problem = location.image->problem(); !problem.empty()) {
      warnings_.add(problem);
    }
  }
  return entry->second;
}

void Catalog::warn_about_missing() {
  const std::unique_lock lock(loading_);
  images_.warn_about_missing();
}

}  // namespace branchline::api
