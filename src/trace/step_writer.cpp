#include "trace/step_writer.h"

#include <utility>

namespace branchline::trace {

void StepWriter::attribute(const Span& span, uint64_t time, int32_t tid) {
  write_tallies();
  attribution_ = timeline_.attribute(stream_, span, time, tid);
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

void StepWriter::discard() {
  write_tallies();
  batch_.clear();
  batch_.segments.push_back({0, context()});
}

void StepWriter::write_tallies() {
  for (const code::Place place : tallied_) {
    code::Block& block = *place.block;
    add({.from = place.last_address(),
         .to = std::exchange(block.hits, 0U),
         .block = &block,
         .last = block.last(),
         .count = block.count,
         .kind = Step::Kind::kRepeat});
  }
  tallied_.clear();
}

}  // namespace branchline::trace
