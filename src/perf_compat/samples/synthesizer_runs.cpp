// The usual steps, taken many at a time. These give what taking each alone would.

#include <algorithm>
#include <array>

#include "perf_compat/samples/synthesizer.h"

namespace branchline::perf_compat::samples {

using perfdata::CpuMode;
using trace::Step;
namespace branch = isa::branch;

namespace {

// An instruction of the program's own that branched, with both ends in the trace.
bool is_plain(const Step& step) {
  constexpr isa::BranchFlags kUnusual =
      branch::kAsync | branch::kAbort | branch::kTraceBegin | branch::kTraceEnd;
  // Joined as bits, so that the processor has one test to predict.
  const unsigned odd =
      (unsigned(step.kind) ^ unsigned(Step::Kind::kBranch)) | (step.marks & Step::kSuperseded) |
      ((step.flags & (kUnusual | branch::kBranch)) ^ branch::kBranch) | unsigned{step.from == 0};
  return odd == 0;
}

}  // namespace

bool Synthesizer::has_branch_runs() const {
  const perfdata::Event* event = settings_.events.branches();
  return event != nullptr && settings_.events.instructions() == nullptr && !settings_.true_chains &&
         settings_.filter.times.empty() && settings_.itrace.skip == 0 &&
         settings_.itrace.branch_stack_size == 0 &&
         (sample_filter_ == nullptr ||
          (sample_filter_->passes_all() && sample_filter_->consumer().takes_branches(*event)));
}

const Step* Synthesizer::take_branch_run(const Step* first, const Step* end) {
  StreamState& stream = *stream_;
  if (stream.skipped_frequency || stream.cycles != StreamState::Cycles::kStale) return first;
  end = first + std::min<size_t>(end - first, Branch::kMostAtOnce);
  uint64_t instructions = 0;
  const Step* stop = first;
  for (; stop != end && is_plain(*stop); ++stop) instructions += stop->count;
  if (stop == first) return first;
  stream.totals.instructions += instructions;

  const std::span steps(first, stop);
  std::array<uint32_t, Branch::kMostAtOnce> depths;
  if (stack_ != nullptr) {
    stack_->enter_epoch(context_->epoch);
    stack_->take_plain_branches(steps, depths.data());
  } else {
    std::fill_n(depths.begin(), steps.size(), 0);
  }
  if (sample_filter_ == nullptr) return stop;

  const input::TimeScale scale =
      settings_.source.timeless ? input::TimeScale{.multiplier = 0} : settings_.source.scale;
  const uint64_t kernel_start = settings_.source.kernel_start;
  const isa::BranchFlags wanted = branch_filter_ != 0 ? branch_filter_ : branch::kBranch;
  std::array<Branch, Branch::kMostAtOnce> branches;
  Branch* next = branches.data();
  const uint32_t* depth = depths.data();
  for (const Step& step : steps) {
    __builtin_prefetch(&step + Branch::kMostAtOnce);  // another core may have written the next run
    *next = {step.from, step.to,    scale.to_nanoseconds(step.time),
             *depth++,  step.flags, step.from >= kernel_start ? CpuMode::kKernel : CpuMode::kUser};
    next += (step.flags & wanted) != 0 ? 1 : 0;
  }
  describe(*settings_.events.branches(), Step{}, 0, 0);
  sample_.period = 1;
  sample_.cycles = 0;
  sample_.hidden = false;
  sample_filter_->consumer().branches(sample_, {branches.data(), next});
  return stop;
}

void Synthesizer::take_counts(std::span<const query::counts::BlockCount> counts) {
  constexpr size_t kAhead = 12;
  enter(*counts[0].context);
  const perfdata::Event& event = *settings_.events.instructions();
  const uint64_t kernel_start = settings_.source.kernel_start;
  sample_.period = 1;
  for (size_t i = 0; i < counts.size(); ++i) {
    // These come by address, which is not the order in which their blocks lie in memory.
    if (i + 2 * kAhead < counts.size()) {
      __builtin_prefetch(counts[i + 2 * kAhead].block);
      __builtin_prefetch(counts[i + kAhead].block->starts);
    }
    const uint64_t first = counts[i].address;
    const std::span<const uint16_t> starts = counts[i].starts();
    const Step step{.block = counts[i].block};
    sample_.repeats = counts[i].runs;
    if (sample_filter_->passes_all() &&
        (first >= kernel_start) == (first + starts.back() >= kernel_start)) {
      describe(event, step, first, 0);
      sample_.hidden = false;
      sample_filter_->consumer().instructions(sample_, starts);
      continue;
    }
    for (const uint16_t start : starts) {
      describe(event, step, first + start, 0);
      sample_filter_->pass(sample_);
    }
  }
  sample_.repeats = 1;
}

}  // namespace branchline::perf_compat::samples
