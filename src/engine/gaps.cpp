#include "engine/gaps.h"

#include <utility>

namespace branchline::engine {

void GapCounter::add_bytes(uint64_t bytes, Gaps& gaps) const {
  if (!wanted_) return;
  gaps.bytes += bytes;
  if (in_guest_) gaps.guest_bytes += bytes;
}

void GapCounter::add(const trace::Batch& batch, const Wanted& is_wanted, Gaps& gaps) {
  const std::span<const trace::Step> steps = batch.steps();
  auto skip = batch.skips.begin();
  const auto skip_to = [&](size_t step) {
    for (; skip != batch.skips.end() && skip->step <= step; ++skip) add_bytes(skip->bytes, gaps);
  };
  auto loop = batch.endless_loops.begin();
  for (size_t segment = 0; segment < batch.segments.size(); ++segment) {
    const size_t first = batch.segments[segment].first_step;
    const size_t end = batch.end_of_segment(segment);
    const trace::Context& context = batch.segments[segment].context;
    const auto wants = [&](uint64_t time) { return !is_wanted || is_wanted(context, time); };
    for (; loop != batch.endless_loops.end() && loop->segment == segment; ++loop) {
      if (wants(loop->time)) ++gaps.endless_loops;
    }
    if (first == end) continue;
    if (std::exchange(epoch_, context.epoch).value_or(context.epoch) != context.epoch) {
      skip_to(first);
      wanted_ = wants(steps[first].time);
      in_guest_ = false;
      if (wanted_) ++gaps.breaks;
    }
    for (size_t i = first; batch.has_errors && i < end; ++i) {
      if (steps[i].kind != trace::Step::Kind::kEvent) continue;
      const trace::Event& event = batch.events[steps[i].to];
      if (event.kind != trace::Event::Kind::kError) continue;
      skip_to(i);
      wanted_ = wants(steps[i].time);
      in_guest_ = event.in_guest;
      if (!wanted_) continue;
      ++gaps.errors;
      if (in_guest_) ++gaps.in_guests;
      if (event.error == trace::ErrorCode::kOverflow) ++gaps.overflows;
    }
  }
  skip_to(steps.size());
}

}  // namespace branchline::engine
