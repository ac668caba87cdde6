#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/huge_pages.h"
#include "symbols/resolver.h"
#include "tables/rows.h"

namespace branchline::tables {

constexpr std::string_view kUnknownName = "[unknown]";

// The function and the file at an address, as `script` names them. Each worker has its own.
class AddressNames {
 public:
  // There is one for each distinct name of a function, and for each of a file.
  using Text = std::pair<const std::string_view, Memo>;

  struct Site {
    Text* function_text;
    Text* dso_text;
    // Their places in the dictionaries of the batch that has this stamp.
    uint64_t stamp = 0;
    int32_t function_index = 0;
    int32_t dso_index = 0;

    Name function() const { return {function_text->first, function_text->second}; }
    Name dso() const { return {dso_text->first, dso_text->second}; }
    // For dictionaries that get all their names this way, from one worker.
    void enter_in(uint64_t batch_stamp, Dictionary& functions, Dictionary& dsos);
  };

  explicit AddressNames(symbols::ImageStore& images)
      : images_(images), slots_(size_t{1} << kSlotBits, huge_pages()) {}

  // Execution mostly goes on in the function that was found last.
  Site& at(const history::Memory& memory, uint64_t address, perfdata::CpuMode mode) {
    const Slot& last = *last_;
    const bool is_near =
        address - last.address < last.reach && last.version == memory.version && last.mode == mode;
    return is_near ? *last.site : look_up(memory, address, mode);
  }

  void prefetch(const history::Memory& memory, uint64_t address) {
    __builtin_prefetch(&slot_for(memory, address));
  }

  // See symbols::Resolver::resolve_target().
  Site& at_target(const history::Memory& memory, uint64_t address, perfdata::CpuMode mode) {
    using perfdata::CpuMode;
    Site& site = look_up(memory, address, mode);
    if (&site != &unmapped_ || (mode != CpuMode::kUser && mode != CpuMode::kKernel)) return site;
    return look_up(memory, address, address >> 63 != 0 ? CpuMode::kKernel : CpuMode::kUser);
  }

 private:
  static constexpr int kSlotBits = 16;
  static constexpr uint64_t kHashFactor = 0x9e3779b97f4a7c15;

  struct Slot {
    uint64_t address = 0;
    uint64_t version = 0;
    Site* site = nullptr;
    uint32_t reach = 0;  // see Location::reach; 0 while the slot is unused
    perfdata::CpuMode mode = perfdata::CpuMode::kUnknown;
  };

  Slot& slot_for(const history::Memory& memory, uint64_t address) {
    return slots_[((address + (memory.version << 20)) * kHashFactor) >> (64 - kSlotBits)];
  }
  Site& look_up(const history::Memory& memory, uint64_t address, perfdata::CpuMode mode) {
    Slot& slot = slot_for(memory, address);
    if (slot.address != address || slot.version != memory.version || slot.mode != mode ||
        slot.reach == 0) [[unlikely]] {
      slot = resolve(memory, address, mode);
    }
    last_ = &slot;
    return *slot.site;
  }
  Slot resolve(const history::Memory& memory, uint64_t address, perfdata::CpuMode mode);

  Site site_named(std::string_view function, std::string_view dso);

  symbols::ImageStore& images_;
  std::pmr::vector<Slot> slots_;
  const Slot* last_ = slots_.data();
  std::unordered_map<std::string_view, Memo> functions_;
  std::unordered_map<std::string_view, Memo> dsos_;
  std::pmr::monotonic_buffer_resource arena_;  // keeps the sites close together
  std::pmr::map<std::pair<const symbols::Image*, const symbols::Symbol*>, Site> sites_{&arena_};
  Site unmapped_ = site_named(kUnknownName, kUnknownName);
};

}  // namespace branchline::tables
