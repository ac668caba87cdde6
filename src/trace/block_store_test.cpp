#include "trace/block_store.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

namespace branchline::trace {
namespace {

TEST(BlockStore, FindsEachBlockWhereItWasAdded) {
  std::mt19937_64 random(1);
  std::array<uint64_t, 2> regions{};  // only their addresses are used
  BlockStore store(1);
  BlockStore::Numbers numbers;
  std::map<std::pair<Region*, uint64_t>, Block*> added;
  for (int i = 0; i < 100'000; ++i) {
    const size_t number = random() % regions.size();
    auto* const region = reinterpret_cast<Region*>(&regions[number]);
    // Regions that lie 8 bytes apart give the same hash to offsets that lie 1,024 apart.
    const uint64_t offset = random() % 40'000;
    Block* const block = store.find_or_add(region, offset, isa::Exit::kUndecoded, numbers);
    ASSERT_EQ(block->region, region);
    ASSERT_EQ(block->offset, offset);
    ASSERT_EQ(added.try_emplace({region, offset}, block).first->second, block);
  }
  EXPECT_GT(added.size() * sizeof(Block), kHugePageSize);
}

TEST(BlockStore, GivesAllThreadsTheSameBlocks) {
  constexpr uint64_t kOffsets = 50'000;
  std::array<std::vector<Block*>, 4> found;
  BlockStore store(found.size());
  {
    std::vector<std::jthread> threads;
    threads.reserve(found.size());
    for (std::vector<Block*>& own : found) {
      threads.emplace_back([&] {
        BlockStore::Numbers numbers;
        for (uint64_t offset = 0; offset < kOffsets; ++offset) {
          own.push_back(store.find_or_add(nullptr, offset, isa::Exit::kUndecoded, numbers));
        }
      });
    }
  }
  for (const std::vector<Block*>& own : found) EXPECT_EQ(own, found[0]);
  std::set<uint32_t> numbers;
  for (const Block* block : found[0]) numbers.insert(block->number);
  EXPECT_EQ(numbers.size(), kOffsets);
}

}  // namespace
}  // namespace branchline::trace
