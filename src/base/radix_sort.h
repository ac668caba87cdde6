#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace branchline {

// Sorts by a 64-bit key, keeping the order of equals. It makes a pass for each digit in which the
// keys differ, to and fro between `items` and `spare`, and returns the one that has the result.
template <int kDigitBits, typename Item, typename KeyOf>
std::span<Item> radix_sorted(std::span<Item> items, std::span<Item> spare, KeyOf key_of) {
  constexpr uint64_t kDigitMask = (1 << kDigitBits) - 1;
  if (items.empty()) return items;
  spare = spare.first(items.size());
  const uint64_t first = key_of(items[0]);
  uint64_t differing = 0;
  std::array<size_t, kDigitMask + 1> counts{};
  for (const Item& item : items) {
    differing |= key_of(item) ^ first;
    ++counts[key_of(item) & kDigitMask];
  }
  // Each pass counts the digits of the next.
  for (int shift = 0; differing != 0; std::swap(items, spare)) {
    differing &= ~(kDigitMask << shift);
    const int next_shift = differing != 0 ? std::countr_zero(differing) : 0;
    auto starts = std::exchange(counts, {});
    size_t start = 0;
    for (size_t& count : starts) start += std::exchange(count, start);
    for (const Item& item : items) {
      const uint64_t key = key_of(item);
      spare[starts[key >> shift & kDigitMask]++] = item;
      ++counts[key >> next_shift & kDigitMask];
    }
    shift = next_shift;
  }
  return items;
}

// The same for a vector.
template <typename Vector, typename KeyOf>
void radix_sort(Vector& items, Vector& spare, KeyOf key_of) {
  constexpr int kDigitBits = 12;
  spare.resize(items.size());
  if (radix_sorted<kDigitBits>(std::span(items), std::span(spare), key_of).data() != items.data()) {
    items.swap(spare);
  }
}

}  // namespace branchline
