// The Synthesizer's shortcuts for long periods, where nearly all steps hold no sample.

#include <algorithm>

#include "perf_compat/samples/synthesizer.h"

namespace branchline::perf_compat::samples {

using trace::Step;
namespace branch = isa::branch;

// Passes the steps that hold no sample, with far less work than taking each.
const Step* Synthesizer::skip_interval(const Step* first, const Step* end) {
  StreamState& stream = *stream_;
  if ((first->marks & Step::kContinued) != 0 || stream.skipped_frequency ||
      stream.cycles == StreamState::Cycles::kFresh) {
    return first;
  }
  Period::Interval interval = stream.period.interval();
  const isa::BranchFlags stops = settings_.itrace.flushes_branch_stacks ? branch::kTraceEnd : 0;
  uint64_t instructions = 0;
  const Step* step = first;
  for (; step != end; ++step) {
    const bool plain = step->kind <= Step::Kind::kRange || step->kind == Step::Kind::kTrail;
    if (plain && (step->flags & stops) == 0 && interval.clock + step->count < interval.end)
        [[likely]] {
      interval.clock += step->count;
      instructions += step->count;
    } else if (step->kind == Step::Kind::kProgress && stream.period.in_time() &&
               step->from >= interval.earliest && step->from < interval.end) {
      interval.clock = step->from;
    } else if (step->kind == Step::Kind::kPause && interval.clock + 1 < interval.end) {
      stream.period.pause();
      if (stream.period.in_time()) interval.end = stream.period.interval().end;
    } else {
      break;
    }
  }
  if (step == first) return first;
  stream.period.resume_after(interval);
  stream.totals.instructions += instructions;
  if (stack_ != nullptr) remember_last_branches({first, step});
  return step;
}

// Only as many as a branch stack holds.
void Synthesizer::remember_last_branches(std::span<const Step> steps) {
  const size_t wanted = settings_.itrace.branch_stack_size;
  size_t found = 0;
  latest_branches_.clear();
  for (auto step = steps.rbegin(); found < wanted && step != steps.rend(); ++step) {
    const auto spelt_out =
        step->kind == Step::Kind::kTrail ? unfold(*step, wanted - found) : std::span(&*step, 1);
    for (auto one = spelt_out.rbegin(); found < wanted && one != spelt_out.rend(); ++one) {
      if (one->kind != Step::Kind::kBranch) continue;
      latest_branches_.push_back(*one);
      found += enters_branch_stack(*one) ? 1 : 0;
    }
  }
  std::ranges::reverse(latest_branches_);
  for (const Step& step : latest_branches_) take_branch(step);
}

std::span<const Step> Synthesizer::unfold(const Step& trail, size_t last_branches) {
  unfolded_.clear();
  batch_->unfold(trail, last_branches, unfolded_);
  return unfolded_;
}

void Synthesizer::take_trail(const Step& trail) {
  Period& period = stream_->period;
  period.look_at_clock();
  if (stack_ == nullptr && trail.count < period.due()) {
    period.advance(trail.count);
    stream_->totals.instructions += trail.count;
    return;
  }
  for (const Step& step : unfold(trail)) {
    take_instructions(step);
    if (step.kind == Step::Kind::kBranch) take_branch(step);
  }
}

}  // namespace branchline::perf_compat::samples
