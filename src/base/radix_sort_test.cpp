#include "base/radix_sort.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace branchline {
namespace {

TEST(RadixSort, AgreesWithStableSort) {
  using Item = std::pair<uint64_t, size_t>;
  std::mt19937_64 random(1);
  for (const uint64_t mask : {0x0UL, 0x1UL, 0xfffUL, 0x1f'f000UL, 0x8000'0100'0000'0003UL, ~0UL}) {
    for (const size_t size : {0, 1, 2, 1000}) {
      std::vector<Item> items(size);
      for (size_t i = 0; i < size; ++i) items[i] = {random() | ~mask, i};
      std::vector<Item> expected = items;
      std::ranges::stable_sort(expected, {}, &Item::first);
      std::vector<Item> spare;
      radix_sort(items, spare, [](const Item& item) { return item.first; });
      EXPECT_EQ(items, expected) << std::hex << mask;
    }
  }
}

}  // namespace
}  // namespace branchline
