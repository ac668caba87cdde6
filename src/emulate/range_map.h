#pragma once

#include <cstdint>
#include <map>
#include <ranges>

namespace branchline::emulate {

struct AddressRange {
  uint64_t start;
  uint64_t end;
};

// Values for ranges of addresses. A new range cuts into those that it overlaps, as a mapping does.
template <typename Value>
class RangeMap {
 public:
  struct Entry {
    AddressRange range;
    Value value;
  };

  auto overlapping(AddressRange range) {
    auto last = entries_.upper_bound(range.start);
    const auto first = last;
    while (last != entries_.end() && last->second.range.start < range.end) ++last;
    return std::ranges::subrange(first, last);
  }

  Entry* find(uint64_t address) {
    const auto next = entries_.upper_bound(address);
    return next != entries_.end() && next->second.range.start <= address ? &next->second : nullptr;
  }

  void erase(AddressRange range) {
    if (range.start >= range.end) return;
    split_at(range.start);
    split_at(range.end);
    const auto covered = overlapping(range);
    entries_.erase(covered.begin(), covered.end());
  }

  void put(AddressRange range, const Value& value) {
    erase(range);
    if (range.start < range.end) entries_.emplace(range.end, Entry{range, value});
  }

 private:
  void split_at(uint64_t address) {
    Entry* entry = find(address);
    if (entry == nullptr || entry->range.start == address) return;
    entries_.emplace(address, Entry{{entry->range.start, address}, entry->value});
    entry->range.start = address;
  }

  std::map<uint64_t, Entry> entries_;  // by their ends
};

}  // namespace branchline::emulate
