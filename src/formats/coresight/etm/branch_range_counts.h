#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trace/batch.h"
#include "trace/block.h"

namespace branchline::formats::coresight::etm {

// Straight code from `first` to `last`, and the taken branch from there to `target`.
struct BranchRange {
  const trace::Block* first;
  const trace::Block* last;
  const trace::Block* target;
  bool after_return;

  bool operator==(const BranchRange&) const = default;
};

// Adds up the branches for a profile. A byte of trace can hold 24, so steps would take a thousand
// times the trace's size.
class BranchRangeCounts final : public trace::PathTable {
 public:
  void add(std::span<const BranchRange> branch_ranges);
  // Ends a batch with all that was added since the last.
  void move_to(trace::Batch& batch);

  void spell_out(size_t first, std::span<const uint64_t> totals,
                 trace::BranchRangeSink& sink) const override;

 private:
  static constexpr int kFirstBits = 10;
  static constexpr uint32_t kFree = UINT32_MAX;

  struct Path {
    BranchRange branch_range;
    uint32_t hits;
  };

  uint32_t& slot_of(const BranchRange& branch_range);
  uint32_t insert(const BranchRange& branch_range);

  std::vector<Path> paths_;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(1 << kFirstBits, kFree);  // index `paths_`
  int shift_ = 64 - kFirstBits;
  std::vector<uint32_t> taken_;  // the paths that have hits
};

}  // namespace branchline::formats::coresight::etm
