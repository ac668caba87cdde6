#include "formats/pt/path_counts.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace branchline::formats::pt {

uint32_t* PathCounts::edge_hits() {
  has_hits_ = true;
  return edge_hits_.data();
}

PathCounts::Jump& PathCounts::slot_for(uint64_t key) {
  for (size_t slot = hash(key) >> shift_;; ++slot) {
    Jump& jump = jumps_[slot & (jumps_.size() - 1)];
    if (jump.key == key || jump.key == 0) return jump;
  }
}

// A jump that was taken is likely to be taken again soon. The one that gives way moves further
// along a run of used slots, where a search still finds it.
PathCounts::Jump& PathCounts::move_to_front(uint64_t key) {
  if (2 * jump_count_ > jumps_.size()) {
    std::pmr::vector<Jump> old(2 * jumps_.size(), huge_pages());
    jumps_.swap(old);
    --shift_;
    for (const Jump& jump : old) {
      if (jump.key != 0) slot_for(jump.key) = jump;
    }
  }
  Jump& found = slot_for(key);
  if (found.key == 0) {
    found = {key, graph_.add_jump(static_cast<EdgeId>(key), key >> 32)};
    ++jump_count_;
  }
  Jump& front = jumps_[hash(key) >> shift_];
  std::swap(front, found);
  return front;
}

void PathCounts::settle() {
  for (const uint64_t key : std::span(unsettled_).first(std::exchange(unsettled_count_, 0))) {
    ++move_to_front(key).hits;
  }
}

void PathCounts::move_to(GrowingArray<trace::Hits>& hits) {
  if (!std::exchange(has_hits_, false)) return;
  // Much of the code ran only once, so whole groups of edges have no hits.
  for (size_t first = 0, end = graph_.edge_count(); first < end; first += kGroup) {
    const std::span<uint32_t, kGroup> group(&edge_hits_[first], kGroup);
    if (std::reduce(group.begin(), group.end(), 0U, std::bit_or()) == 0) continue;
    trace::Hits* out = hits.room(kGroup).data();
    for (size_t i = 0; i < kGroup; ++i) {
      *out = {Graph::path_of_edge(first + i), group[i]};
      out += group[i] != 0 ? 1 : 0;
    }
    hits.commit(out);
    std::ranges::fill(group, 0);
  }
  trace::Hits* out = hits.room(jump_count_ + 1).data();
  for (Jump& jump : jumps_) {
    const uint32_t count = std::exchange(jump.hits, 0);
    *out = {jump.path, count};
    out += count != 0 ? 1 : 0;
  }
  hits.commit(out);
}

}  // namespace branchline::formats::pt
