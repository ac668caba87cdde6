#include "code/block_store.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>
#include <utility>

namespace branchline::code {
namespace {

TEST(BlockStore, FindsEachBlockWhereItWasAdded) {
  std::mt19937_64 random(1);
  std::array<uint64_t, 2> regions{};  // only their addresses are used
  BlockStore store;
  std::map<std::pair<Region*, uint64_t>, Block*> added;
  for (int i = 0; i < 100'000; ++i) {
    const size_t number = random() % regions.size();
    auto* const region = reinterpret_cast<Region*>(&regions[number]);
    // Regions that lie 8 bytes apart give the same hash to offsets that lie 1,024 apart.
    const uint64_t offset = random() % 40'000;
    Block* const block = store.find_or_add(region, offset, Exit::kUndecoded);
    ASSERT_EQ(block->region, region);
    ASSERT_EQ(block->offset, offset);
    ASSERT_EQ(added.try_emplace({region, offset}, block).first->second, block);
  }
  EXPECT_GT(added.size() * sizeof(Block), kHugePageSize);
}

}  // namespace
}  // namespace branchline::code
