#include "formats/coresight/etm/branch_range_counts.h"

#include <utility>

namespace branchline::formats::coresight::etm {

inline uint32_t& BranchRangeCounts::slot_of(const BranchRange& branch_range) {
  const auto number = [](const trace::Block* block) { return reinterpret_cast<uintptr_t>(block); };
  const uint64_t key = number(branch_range.first) + (number(branch_range.last) << 13) +
                       (number(branch_range.target) << 26);
  for (size_t at = key * 0x9e3779b97f4a7c15 >> shift_;; at = (at + 1) & (slots_.size() - 1)) {
    if (slots_[at] == kFree || paths_[slots_[at]].branch_range == branch_range) return slots_[at];
  }
}

uint32_t BranchRangeCounts::insert(const BranchRange& branch_range) {
  if (4 * paths_.size() >= slots_.size()) {
    slots_.assign(2 * slots_.size(), kFree);
    --shift_;
    for (uint32_t path = 0; path < paths_.size(); ++path) slot_of(paths_[path].branch_range) = path;
  }
  paths_.push_back({branch_range, 0});
  return slot_of(branch_range) = paths_.size() - 1;
}

void BranchRangeCounts::add(std::span<const BranchRange> branch_ranges) {
  for (const BranchRange& branch_range : branch_ranges) {
    uint32_t path = slot_of(branch_range);
    if (path == kFree) [[unlikely]] {
      path = insert(branch_range);
    }
    if (paths_[path].hits++ == 0) [[unlikely]] {
      taken_.push_back(path);
    }
  }
}

void BranchRangeCounts::move_to(trace::Batch& batch) {
  if (taken_.empty()) return;
  for (const uint32_t path : taken_) batch.hits.add({path, std::exchange(paths_[path].hits, 0)});
  taken_.clear();
  batch.path_table = this;
  batch.add({.time = batch.latest_time, .kind = trace::Step::Kind::kHits});
}

void BranchRangeCounts::spell_out(size_t first, std::span<const uint64_t> totals,
                                  trace::BranchRangeSink& sink) const {
  for (size_t path = 0; path < totals.size(); ++path) {
    if (totals[path] == 0) continue;
    const BranchRange& branch_range = paths_[first + path].branch_range;
    sink.add_range(*branch_range.first, *branch_range.last, branch_range.after_return,
                   totals[path]);
    sink.add_branch(*branch_range.last, *branch_range.target, totals[path]);
  }
}

}  // namespace branchline::formats::coresight::etm
