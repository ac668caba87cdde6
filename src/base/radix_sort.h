#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

namespace branchline {

// Sorts a vector by a 64-bit key, keeping the order of equals. It makes a pass for each digit in
// which the keys differ. `spare` is room to work in.
template <typename Vector, typename KeyOf>
void radix_sort(Vector& items, Vector& spare, KeyOf key_of) {
  constexpr uint64_t kDigitMask = (1 << 9) - 1;
  uint64_t differing = 0;
  for (const auto& item : items) differing |= key_of(item) ^ key_of(items[0]);
  spare.resize(items.size());
  while (differing != 0) {
    const int shift = std::countr_zero(differing);
    differing &= ~(kDigitMask << shift);
    std::array<size_t, kDigitMask + 1> next{};
    for (const auto& item : items) ++next[key_of(item) >> shift & kDigitMask];
    for (size_t start = 0; size_t& count : next) start += std::exchange(count, start);
    for (const auto& item : items) spare[next[key_of(item) >> shift & kDigitMask]++] = item;
    items.swap(spare);
  }
}

}  // namespace branchline
