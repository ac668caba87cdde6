#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/huge_pages.h"

namespace branchline::query::counts {

// An offset that is in another file, or unknown.
constexpr uint64_t kOutside = (uint64_t{1} << 56) - 1;

// Straight code from `start` to `from`, and the taken branch from there to `to`. One lookup for
// each branch thus counts both a range and a branch.
struct BranchRange {
  static constexpr uint8_t kAfterReturn = 1;   // `start` was reached by a return, or from elsewhere
  static constexpr uint8_t kCutShort = 2;      // the instruction at `from` has yet to run
  static constexpr uint8_t kInterruption = 4;  // not the program's own branch, or the way back

  uint64_t start;
  uint64_t from;
  uint64_t to : 56;
  uint64_t marks : 8;

  bool operator==(const BranchRange&) const = default;
};

// How often each branch range ran.
class BranchRangeTable {
 public:
  struct Entry {
    BranchRange branch_range;
    uint64_t count;  // 0 in a free slot
  };

  void add(const BranchRange& branch_range, uint64_t count = 1) {
    for (size_t at = first_slot(branch_range);; at = (at + 1) & (slots_.size() - 1)) {
      Entry& entry = slots_[at];
      if (entry.count == 0) [[unlikely]]
        return insert(entry, {branch_range, count});
      if (entry.branch_range == branch_range) [[likely]] {
        entry.count += count;
        return;
      }
    }
  }

  bool empty() const { return used_ == 0; }
  std::span<const Entry> slots() const { return slots_; }

 private:
  static constexpr int kFirstBits = 10;

  size_t first_slot(const BranchRange& branch_range) const {
    return (branch_range.start + (branch_range.from << 20) + (uint64_t{branch_range.to} << 40)) *
               0x9e3779b97f4a7c15 >>
           shift_;
  }
  void insert(Entry& slot, const Entry& entry);

  std::pmr::vector<Entry> slots_{size_t{1} << kFirstBits, huge_pages()};
  int shift_ = 64 - kFirstBits;
  size_t used_ = 0;
};

}  // namespace branchline::query::counts
