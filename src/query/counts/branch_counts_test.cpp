#include "query/counts/branch_counts.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <utility>
#include <vector>

namespace branchline::query::counts {
namespace {

using Sums = std::map<std::pair<uint64_t, uint64_t>, uint64_t>;
using Rows = std::vector<std::pair<std::pair<uint64_t, uint64_t>, uint64_t>>;

Rows rows_of(const Edges& edges) {
  Rows rows;
  for (const auto [from, to, count] : edges) rows.push_back({{from, to}, count});
  return rows;
}

TEST(BranchCounts, AddUpAsAMapDoes) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 40; ++round) {
    const unsigned spread = round;  // so that the sort takes an odd or an even number of passes
    const auto offset = [&] { return random() % 8 == 0 ? kOutside : (random() % 700) << spread; };
    BranchCounts all;
    Sums branches;
    Sums after_return;
    for (int part = 0; part < 3; ++part) {
      BranchCounts some;
      for (size_t left = random() % 3 * 500; left != 0; --left) {
        const Edge edge{offset(), random() % 4, 1 + random() % 9};
        const uint8_t marks = random() % 4;
        some.add_branch(edge);
        some.add_range(edge, marks);
        branches[{edge.from, edge.to}] += edge.count;
        if ((marks & BranchRange::kAfterReturn) != 0)
          after_return[{edge.from, edge.to}] += edge.count;
      }
      some.sort();
      all.add(std::move(some));
    }
    EXPECT_EQ(rows_of(all.branches()), Rows(branches.begin(), branches.end()));
    EXPECT_EQ(rows_of(all.ranges_begun(true)), Rows(after_return.begin(), after_return.end()));
    EXPECT_EQ(all.empty(), branches.empty());
  }
}

}  // namespace
}  // namespace branchline::query::counts
