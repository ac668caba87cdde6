#include "trace/step_writer.h"

#include <utility>

#include "base/prefetch.h"

namespace branchline::trace {

namespace {

// At one moment, a thread has one name and one set of maps.
bool is_same(const Context& a, const Context& b) {
  return a.moment == b.moment && a.thread.tid == b.thread.tid && a.thread.pid == b.thread.pid &&
         a.cpu == b.cpu && a.epoch == b.epoch;
}

}  // namespace

void StepWriter::attribute(std::span<const Switch> switches, const Span& span, uint64_t time,
                           int32_t tid) {
  const Timeline::Attribution next = timeline_.attribute(stream_, switches, span, time, tid);
  // A thread that slept mostly wakes where it was, with nothing traced in between.
  const bool goes_on = !batch_.segments.empty() && is_same(next.context, context());
  if (!goes_on) write_tallies();
  attribution_ = next;
  if (goes_on) return;
  const size_t first = batch_.steps().size();
  if (!batch_.segments.empty() && batch_.segments.back().first_step == first) {
    batch_.segments.pop_back();
  }
  batch_.segments.push_back({first, context()});
}

void StepWriter::add_event(Step step, const Event& event) {
  step.kind = Step::Kind::kEvent;
  step.to = batch_.events.size();
  batch_.events.push_back(event);
  if (event.kind == Event::Kind::kError) batch_.has_errors = true;
  add(step);
}

void StepWriter::add_skip(uint64_t bytes) {
  const size_t step = batch_.steps().size();
  if (batch_.skips.empty() || batch_.skips.back().step != step) batch_.skips.push_back({step, 0});
  batch_.skips.back().bytes += bytes;
}

void StepWriter::discard() {
  write_tallies();
  batch_.clear();
  batch_.segments.push_back({0, context()});
}

void StepWriter::start_tally(LoadedBlock place) {
  constexpr size_t kAhead = 1024;
  const uint32_t number = place.block->number;
  if (number >= counts_->size()) counts_->resize(number + kAhead);
  counted_ = *counts_;
  tallied_.push_back(place);
}

void StepWriter::write_tallies() {
  if (collect_tallies) collect_tallies();
  constexpr size_t kAhead = 16;
  if (!tallied_.empty()) batch_.room(tallied_.size());
  for (size_t i = 0; i < tallied_.size(); ++i) {
    if (i + kAhead < tallied_.size()) prefetch(tallied_[i + kAhead].block);
    const LoadedBlock place = tallied_[i];
    const Block& block = *place.block;
    add({.from = place.last_address(),
         .to = std::exchange(counted_[block.number], 0U),
         .block = &block,
         .last = block.last(),
         .count = block.count,
         .kind = Step::Kind::kRepeat});
  }
  tallied_.clear();
}

}  // namespace branchline::trace
