#include "decode/pt/way_counts.h"

#include <algorithm>
#include <array>
#include <utility>

namespace branchline::decode::pt {

void WayCounts::add(std::span<const Spot> spots) {
  has_hits_ = true;
  edge_hits_.add(0, graph_.edge_count() - edge_hits_.size());
  uint32_t* const hits = edge_hits_.data();
  for (const Spot spot : spots.first(spots.size() - 1)) ++hits[static_cast<EdgeId>(spot)];

  // Each is written and kept only if it is wanted, since that cannot be predicted.
  const Edge* const edges = graph_.edges();
  std::array<uint64_t, Tokens::kRoom> keys;
  size_t count = 0;
  for (size_t i = 0; i + 1 < spots.size(); ++i) {
    keys[count] = spots[i + 1] << 32 | static_cast<EdgeId>(spots[i]);
    count += edges[static_cast<EdgeId>(spots[i])].is_indirect() ? 1 : 0;
  }
  for (uint64_t& key : std::span(keys).first(count)) {
    key &= ~(uint64_t{token::kZerosMask} << 32);
    __builtin_prefetch(&jumps_[hash(key) & (jumps_.size() - 1)]);
  }
  for (const uint64_t key : std::span(keys).first(count)) {
    Jump& jump = slot_for(key);
    ++(jump.key != 0 ? jump : insert(key)).hits;
  }
}

WayCounts::Jump& WayCounts::slot_for(uint64_t key) {
  for (size_t slot = hash(key);; ++slot) {
    Jump& jump = jumps_[slot & (jumps_.size() - 1)];
    if (jump.key == key || jump.key == 0) return jump;
  }
}

WayCounts::Jump& WayCounts::insert(uint64_t key) {
  if (3 * ++jump_count_ > jumps_.size()) {
    std::pmr::vector<Jump> old(2 * jumps_.size(), huge_pages());
    jumps_.swap(old);
    for (const Jump& jump : old) {
      if (jump.key != 0) slot_for(jump.key) = jump;
    }
  }
  const auto target = static_cast<NodeId>(key >> 32);
  return slot_for(key) = {key, graph_.add_jump(static_cast<EdgeId>(key), target)};
}

void WayCounts::move_to(GrowingArray<trace::Hits>& hits) {
  if (!std::exchange(has_hits_, false)) return;
  constexpr size_t kPiece = 1024;
  for (size_t first = 0; first < edge_hits_.size(); first += kPiece) {
    trace::Hits* out = hits.room(kPiece).data();
    for (size_t edge = first; edge < std::min(first + kPiece, edge_hits_.size()); ++edge) {
      const uint32_t count = std::exchange(edge_hits_[edge], 0);
      *out = {Graph::way_of_edge(edge), count};
      out += count != 0 ? 1 : 0;
    }
    hits.commit(out);
  }
  trace::Hits* out = hits.room(jump_count_ + 1).data();
  for (Jump& jump : jumps_) {
    const uint32_t count = std::exchange(jump.hits, 0);
    *out = {jump.way, count};
    out += count != 0 ? 1 : 0;
  }
  hits.commit(out);
}

}  // namespace branchline::decode::pt
