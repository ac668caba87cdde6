#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/huge_pages.h"
#include "base/warnings.h"
#include "output/profile/branch_range_table.h"
#include "output/profile/target.h"

namespace branchline::output::profile {

// Two offsets and how often control went from one to the other.
struct Edge {
  uint64_t from;
  uint64_t to;
  uint64_t count;
};

using Edges = std::pmr::vector<Edge>;

// What ran. It is filled in any order, and sort() must come before the rest.
class Counts {
 public:
  // Room that stays unused costs nothing, while growing would.
  void reserve(size_t edges);
  void add(const BranchRangeTable& branch_ranges);
  void add_branch(const Edge& branch) { branches_.push_back(branch); }
  void add_range(const Edge& range, uint8_t marks) { ranges_[marks].push_back(range); }
  // Orders each list by `from` and then `to`, and adds up the edges that are alike.
  void sort();

  void add(Counts other);
  void add_callee_outside(uint64_t from, std::string_view name, uint64_t count) {
    callees_outside_[from][std::string(name)] += count;
  }
  // Scales the counts, if an instruction's would exceed the limit.
  void fit(uint64_t limit, const Target& target, Warnings& warnings);

  bool empty() const { return !has_branch_ranges_ && branches_.empty(); }
  // The taken branches. One of their ends may be kOutside.
  const Edges& branches() const { return branches_; }
  // The runs of instructions without a taken branch, from the first instruction to the last.
  Edges ranges(const Target& target) const;
  // Those that a return began, or the others. One that was cut short ends where it would go on.
  Edges ranges_begun(bool by_return) const;

  using Callees = std::map<std::string, uint64_t>;
  // The functions of other files that an indirect branch led to, as far as they have names.
  const Callees& callees_outside(uint64_t from) const;

 private:
  static constexpr uint8_t kRangeMarks = BranchRange::kAfterReturn | BranchRange::kCutShort;

  Edges branches_{huge_pages()};
  // By their marks. Few are cut short.
  std::array<Edges, kRangeMarks + 1> ranges_{Edges(huge_pages()), Edges(huge_pages())};
  std::map<uint64_t, Callees> callees_outside_;
  bool has_branch_ranges_ = false;  // an interruption alone adds to no list
};

// How often each instruction ran.
class InstructionCounts {
 public:
  explicit InstructionCounts(const Edges& ranges);

  uint64_t at(uint64_t offset) const;
  uint64_t largest() const;
  // The offset and the count of each one that ran, by offset.
  std::vector<std::pair<uint64_t, uint64_t>> all(const Target& target) const;

 private:
  std::vector<std::pair<uint64_t, uint64_t>> levels_;  // a count holds up to the next offset
};

// The count of a branch instruction, over all its targets.
uint64_t times_taken(const Edges& branches, uint64_t from);

}  // namespace branchline::output::profile
