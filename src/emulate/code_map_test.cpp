#include "emulate/code_map.h"

#include <gtest/gtest.h>

#include "emulate/protocol.h"

namespace branchline::emulate {
namespace {

Mapping library(const char* path, uint64_t start, uint64_t end) {
  return {.start = start, .end = end, .path = path, .is_elf = true};
}

TEST(CodeMapTest, OnlyCodeThatWasUsedThereHoldsBackAChange) {
  CodeMap code;
  code.map(library("old", 0x1000, 0x4000), 100);
  code.place_of(0x1000).times->last_used = 9000;
  EXPECT_EQ(code.map(library("beside", 0x4000, 0x5000), 200).time, 200 + kCyclesApart);
  EXPECT_FALSE(code.map(library("old", 0x1000, 0x4000), 200).replaces);

  const CodeMap::Change change = code.map(library("new", 0x2000, 0x3000), 200);
  EXPECT_TRUE(change.replaces);
  EXPECT_EQ(change.time, 9000 + kCyclesApart);
  EXPECT_EQ(code.place_of(0x2fff).times->valid_from, change.time);
  EXPECT_EQ(code.place_of(0x1fff).range.end, 0x2000);
  EXPECT_EQ(code.place_of(0x3000).range.start, 0x3000);
  EXPECT_EQ(code.place_of(0x3000).times->valid_from, 200 + kCyclesApart);
}

TEST(CodeMapTest, AChildGetsTheCodeThatItsParentReallyHad) {
  CodeMap code;
  code.map(library("first", 0x1000, 0x2000), 100);
  EXPECT_EQ(code.fork(5000), 5000);
  const uint64_t replaced = code.map(library("second", 0x1000, 0x2000), 200).time;
  EXPECT_GT(replaced, 5000);
  EXPECT_EQ(code.fork(300), replaced);
}

}  // namespace
}  // namespace branchline::emulate
