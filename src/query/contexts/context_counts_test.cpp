#include "query/contexts/context_counts.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/text.h"

namespace branchline::query::contexts {
namespace {

using Node = ContextTree::Node;

// One context, whose frames have these functions. It ran the first 4 bytes of the last.
ContextCounts counts_of(std::initializer_list<uint64_t> functions, uint64_t count) {
  ContextTree tree;
  Node node = ContextTree::kRoot;
  for (const uint64_t function : functions) node = tree.child(node, {function + 1, function});
  std::vector<Tally> tallies(tree.size());
  const uint64_t start = functions.end()[-1];
  tallies[node] = {count, count, 0, flattened({{start, start + 4, count}})};
  return {std::move(tree), std::move(tallies)};
}

ContextCounts sum_of(std::initializer_list<ContextCounts> parts) {
  ContextCounts sum;
  for (const ContextCounts& part : parts) sum.add(part);
  return sum;
}

TEST(Stretches, AreFlattenedToTheFewest) {
  const std::vector<Stretch> expected = {{0, 2, 1}, {2, 6, 3}, {8, 9, UINT64_MAX}};
  EXPECT_EQ(flattened({{4, 6, 3}, {8, 9, 5}, {0, 4, 1}, {2, 4, 2}, {8, 9, UINT64_MAX}}), expected);
}

TEST(ContextCounts, DoNotShowTheOrderOfAdding) {
  const ContextCounts one = counts_of({10, 20, 30}, 5);
  const ContextCounts other = counts_of({10, 15}, 7);
  ContextCounts doubled = sum_of({one, other});
  doubled.multiply(2);
  EXPECT_EQ(doubled.encoded(), sum_of({other, other, one, one}).encoded());
  EXPECT_EQ(ContextCounts::decoded(doubled.encoded()).encoded(), doubled.encoded());
}

TEST(ContextCounts, KeepACallThatIsHotOnlyInSum) {
  const ContextCounts trimmed = sum_of({counts_of({10, 80, 90}, 4), counts_of({20, 80, 90}, 4),
                                        counts_of({30, 80, 90}, 4), counts_of({40, 50}, 5)})
                                    .trimmed(1);
  const ContextCounts expected =
      sum_of({counts_of({10}, 0), counts_of({20}, 0), counts_of({30}, 0), counts_of({40}, 0),
              counts_of({50}, 5), counts_of({80, 90}, 12)});
  EXPECT_EQ(trimmed.encoded(), expected.encoded());
}

TEST(ContextCounts, AreStoredAsBefore) {
  ContextTree tree;
  const Node caller = tree.child(ContextTree::kRoot, {.name = "qsort"});
  tree.child(caller, {kOutside, 16});
  const Tally tally{1, 2, 3, {{16, 20, 5}, {22, 23, 6}}, {{{19, 32}, 7}}};
  EXPECT_EQ(hex_digits(ContextCounts(tree, {{}, {}, tally}).encoded()),
            "0a0c080012022000180020002800"
            "0a13080012091a0571736f72742000180020002800"
            "0a1e08011204101020001801200228033206100405020106"
            "3a06081310202007");
}

TEST(ContextCounts, RefuseWhatIsNoTree) {
  const std::string root = ContextCounts().encoded();
  using namespace std::string_literals;
  EXPECT_THROW(ContextCounts::decoded(root + "\x0a\x02\x08\x01"), Error);      // its own parent
  EXPECT_THROW(ContextCounts::decoded(root + root + root), Error);             // one context twice
  EXPECT_THROW(ContextCounts::decoded(root + "\x0a\x02\x0a\x00"s), Error);     // a parent as text
  EXPECT_THROW(ContextCounts::decoded(root + "\x0a\x03\x32\x01\x01"), Error);  // half a stretch
}

}  // namespace
}  // namespace branchline::query::contexts
