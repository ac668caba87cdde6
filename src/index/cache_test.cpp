#include "index/cache.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <random>

#include "base/error.h"
#include "index/index.h"
#include "trace/timeline.h"

namespace branchline::index {
namespace {

namespace fs = std::filesystem;

class CacheTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder_); }

  Cache cache(Cache::Limits limits) const { return {folder_, limits}; }

  // Dates are too coarse to order what a test does.
  static void age(const Cache& cache) {
    for (const Cache::Entry& entry : cache.entries()) {
      fs::last_write_time(entry.path, entry.used - std::chrono::hours(1));
    }
  }

 private:
  std::string folder_ = testing::TempDir() + "cache-XXXXXX";
};

std::string noise(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST_F(CacheTest, ANewVersionReplacesTheOld) {
  const Cache cache = this->cache({});
  cache.store({"/a", 1, 1}, "old");
  cache.store({"/a", 1, 2}, "new");
  EXPECT_EQ(cache.load({"/a", 1, 1}), std::nullopt);
  EXPECT_EQ(cache.load({"/a", 1, 2}), "new");
  EXPECT_EQ(cache.entries().size(), 1);
}

TEST_F(CacheTest, TheEntryUsedLongestAgoMakesRoom) {
  for (const Cache::Limits limits : {Cache::Limits{.entries = 2}, Cache::Limits{.bytes = 2500}}) {
    const Cache cache = this->cache(limits);
    cache.clear();
    for (const uint64_t slot : {1, 2}) {
      cache.store({"/a", slot}, noise(1000));
      age(cache);
    }
    EXPECT_TRUE(cache.load({"/a", 1}));
    cache.store({"/a", 3}, noise(1000));
    EXPECT_TRUE(cache.load({"/a", 1}) && cache.load({"/a", 3}));
    EXPECT_FALSE(cache.load({"/a", 2}));
  }
}

TEST_F(CacheTest, WhatCanNeverFitEvictsNothing) {
  const Cache cache = this->cache({.bytes = 2500});
  cache.store({"/a", 1}, noise(1000));
  EXPECT_THROW(cache.store({"/a", 2}, noise(3000)), Error);
  EXPECT_TRUE(cache.load({"/a", 1}));
}

TEST(Index, IsTheSameWhenUnpacked) {
  const engine::Cut cut{.time = 1000,
                        .heads = {{{5, 517, {1, 2, UINT64_MAX}, 7}, 1001}, {{}, trace::kEndOfTime}},
                        .running = 0,
                        .bookmark = perfdata::Bookmark{.begin = 8, .at_end = true}};
  Index index{.checkpoints = {Checkpoint(cut)}, .entered = {NumberSet({300, 2})}};
  index = Index::unpack(index.pack());
  const engine::Cut again = index.checkpoints.at(0).cut();
  EXPECT_TRUE(again.heads == cut.heads && again.running == 0);
  EXPECT_TRUE(again.bookmark && again.bookmark->begin == 8 && again.bookmark->at_end);
  EXPECT_EQ(index.checkpoints_until(999), 0);
  EXPECT_EQ(index.checkpoints_until(1000), 1);

  std::vector<bool> marked(301);
  marked[298] = true;
  EXPECT_FALSE(index.entered.at(0).has_any(marked));
  marked[300] = true;
  EXPECT_TRUE(index.entered[0].has_any(marked));
}

}  // namespace
}  // namespace branchline::index
