#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>
#include <string_view>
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
  struct Site {
    std::string_view function_text;
    std::string_view dso_text;
    Memo function_memo;
    Memo dso_memo;

    Name function() { return {function_text, function_memo}; }
    Name dso() { return {dso_text, dso_memo}; }
  };

  explicit AddressNames(symbols::ImageStore& images)
      : images_(images), slots_(size_t{1} << kSlotBits, huge_pages()) {}

  // Execution mostly goes on in the function that was found last.
  Site& at(const history::Memory& memory, uint64_t address, perfdata::CpuMode mode) {
    const bool is_near = address - last_.address < last_.reach && last_.version == memory.version &&
                         last_.mode == mode;
    return is_near ? *last_.site : look_up(memory, address, mode);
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
    last_ = slot;
    return *slot.site;
  }
  Slot resolve(const history::Memory& memory, uint64_t address, perfdata::CpuMode mode);

  symbols::ImageStore& images_;
  std::pmr::vector<Slot> slots_;
  Slot last_;
  std::map<std::pair<const symbols::Image*, const symbols::Symbol*>, Site> sites_;
  Site unmapped_{kUnknownName, kUnknownName};
};

}  // namespace branchline::tables
