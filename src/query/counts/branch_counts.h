#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <vector>

#include "base/huge_pages.h"
#include "query/counts/branch_range_table.h"

namespace branchline::query::counts {

// Two offsets and how often control went from one to the other.
struct Edge {
  uint64_t from;
  uint64_t to;
  uint64_t count;
};

using Edges = std::pmr::vector<Edge>;

// Takes and gives sorted lists.
Edges sum_of(const Edges& one, const Edges& other);

// The ranges and taken branches of one file. It is filled in any order, and sort() must come before
// the rest.
class BranchCounts {
 public:
  static constexpr uint8_t kRangeMarks = BranchRange::kAfterReturn | BranchRange::kCutShort;

  // The lists before these have the ranges, by their marks. Counts files store the numbers.
  enum List : uint8_t {
    kTaken = kRangeMarks + 1,
    kMispredicted,  // of the taken branches
    // A sample of a single branch does not tell what ran after it. These two have such samples.
    kLoneTaken,
    kLoneNotTaken,  // both ends are the branch
    kLists,
  };

  // Room that stays unused costs nothing, while growing would.
  void reserve(size_t edges);
  void add(const BranchRange& branch_range, uint64_t count);
  void add_branch(const Edge& branch) { lists_[kTaken].push_back(branch); }
  void add_range(const Edge& range, uint8_t marks) { lists_[marks].push_back(range); }
  // Orders each list by `from` and then `to`, and adds up the edges that are alike.
  void sort();

  // Associative, so it adds up the counts of workers and of recordings alike.
  void add(BranchCounts other);

  bool empty() const;
  // The taken branches. One of their ends may be kOutside.
  const Edges& branches() const { return lists_[kTaken]; }
  // The ranges that a return began, or the others. One that was cut short ends where it would go
  // on.
  Edges ranges_begun(bool by_return) const;
  const Edges& list(unsigned number) const { return lists_[number]; }
  Edges& list(unsigned number) { return lists_[number]; }

 private:
  // Few ranges are cut short.
  std::array<Edges, kLists> lists_{Edges(huge_pages()), Edges(huge_pages()), Edges(), Edges(),
                                   Edges(huge_pages())};
  bool has_branch_ranges_ = false;  // an interruption alone adds to no list
};

}  // namespace branchline::query::counts
