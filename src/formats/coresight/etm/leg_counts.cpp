#include "formats/coresight/etm/leg_counts.h"

#include <utility>

namespace branchline::formats::coresight::etm {

inline uint32_t& LegCounts::slot_of(const Leg& leg) {
  const auto number = [](const trace::Block* block) { return reinterpret_cast<uintptr_t>(block); };
  const uint64_t key = number(leg.first) + (number(leg.last) << 13) + (number(leg.target) << 26);
  for (size_t at = key * 0x9e3779b97f4a7c15 >> shift_;; at = (at + 1) & (slots_.size() - 1)) {
    if (slots_[at] == kFree || ways_[slots_[at]].leg == leg) return slots_[at];
  }
}

uint32_t LegCounts::insert(const Leg& leg) {
  if (4 * ways_.size() >= slots_.size()) {
    slots_.assign(2 * slots_.size(), kFree);
    --shift_;
    for (uint32_t way = 0; way < ways_.size(); ++way) slot_of(ways_[way].leg) = way;
  }
  ways_.push_back({leg, 0});
  return slot_of(leg) = ways_.size() - 1;
}

void LegCounts::add(std::span<const Leg> legs) {
  for (const Leg& leg : legs) {
    uint32_t way = slot_of(leg);
    if (way == kFree) [[unlikely]] {
      way = insert(leg);
    }
    if (ways_[way].hits++ == 0) [[unlikely]] {
      taken_.push_back(way);
    }
  }
}

void LegCounts::move_to(trace::Batch& batch) {
  if (taken_.empty()) return;
  for (const uint32_t way : taken_) batch.hits.add({way, std::exchange(ways_[way].hits, 0)});
  taken_.clear();
  batch.atlas_of_hits = this;
  batch.add({.time = batch.latest_time, .kind = trace::Step::Kind::kHits});
}

void LegCounts::spell_out(size_t first, std::span<const uint64_t> totals,
                          trace::LegSink& sink) const {
  for (size_t way = 0; way < totals.size(); ++way) {
    if (totals[way] == 0) continue;
    const Leg& leg = ways_[first + way].leg;
    sink.add_range(*leg.first, *leg.last, leg.after_return, totals[way]);
    sink.add_branch(*leg.last, *leg.target, totals[way]);
  }
}

}  // namespace branchline::formats::coresight::etm
