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

  // Room that stays unused costs nothing, while growing would.
  void reserve(size_t edges);
  void add(const BranchRangeTable& branch_ranges);
  void add_branch(const Edge& branch) { branches_.push_back(branch); }
  void add_range(const Edge& range, uint8_t marks) { ranges_[marks].push_back(range); }
  // Orders each list by `from` and then `to`, and adds up the edges that are alike.
  void sort();

  // Associative, so it adds up the counts of workers and of recordings alike.
  void add(BranchCounts other);

  bool empty() const { return !has_branch_ranges_ && branches_.empty(); }
  // The taken branches. One of their ends may be kOutside.
  const Edges& branches() const { return branches_; }
  // The ranges that a return began, or the others. One that was cut short ends where it would go
  // on.
  Edges ranges_begun(bool by_return) const;

 protected:
  Edges branches_{huge_pages()};
  // By their marks. Few are cut short.
  std::array<Edges, kRangeMarks + 1> ranges_{Edges(huge_pages()), Edges(huge_pages())};

 private:
  bool has_branch_ranges_ = false;  // an interruption alone adds to no list
};

}  // namespace branchline::query::counts
