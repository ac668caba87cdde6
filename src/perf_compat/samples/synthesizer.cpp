#include "perf_compat/samples/synthesizer.h"

#include <algorithm>

namespace branchline::perf_compat::samples {

using trace::Step;
namespace branch = isa::branch;

Period SampleSettings::period() const {
  if (source.coarse_clock && itrace.unit != Itrace::Unit::kInstructions) {
    const bool in_ticks = itrace.unit == Itrace::Unit::kTicks;
    // With no clock to go by, a period counts instructions whatever its unit, as in perf.
    if (itrace.period == 0 || source.timeless || !(in_ticks || source.scale.relates_clocks())) {
      return Period::of_instructions(itrace.period);
    }
    return Period::of_timestamps(in_ticks ? itrace.period
                                          : source.scale.duration_in_ticks(itrace.period));
  }
  switch (itrace.unit) {
    case Itrace::Unit::kInstructions: return Period::of_instructions(itrace.period);
    case Itrace::Unit::kTicks: return Period::of_ticks(itrace.period);
    default: return Period::of_ticks(source.scale.duration_in_ticks(itrace.period));
  }
}

Synthesizer::Synthesizer(const SampleSettings& settings, SharedState& shared,
                         SampleFilter* sample_filter)
    : settings_(settings),
      shared_(shared),
      sample_filter_(sample_filter),
      branch_filter_(
          (settings.itrace.calls ? branch::kCall | branch::kAsync | branch::kTraceEnd : 0) |
          (settings.itrace.returns ? branch::kReturn | branch::kTraceBegin : 0)),
      skips_intervals_(settings.events.instructions() != nullptr &&
                       settings.events.branches() == nullptr && !settings.period().takes_all() &&
                       !settings.keeps_perfs_calls &&
                       (settings.filter.times.empty() ||
                        (!settings.period().in_time() && settings.itrace.branch_stack_size == 0))),
      converted_time_(settings.source.scale.to_nanoseconds(0)) {}

inline void Synthesizer::edit_stack(const Step* before) {
  for (; !edits_.empty() && edits_[0].before <= before; edits_ = edits_.subspan(1)) {
    stack_->edit(edits_[0]);
  }
}

void Synthesizer::enter(const trace::Context& context) {
  context_ = &context;
  sample_.thread = &context.thread;
  sample_.pid = context.thread.pid;
  sample_.tid = context.thread.tid;
  sample_.cpu = context.cpu;
  sample_.epoch = context.epoch;
  if (sample_filter_ != nullptr) sample_filter_->set_thread(context.thread);
}

void Synthesizer::take(const engine::Run& run, StreamState& stream, ThreadStack* stack,
                       std::span<const query::calls::StackEdit> edits) {
  edits_ = stack != nullptr ? edits : edits.first(0);
  stream_ = &stream;
  stack_ = stack;
  batch_ = run.batch;
  enter(*run.context);

  const bool has_runs = has_branch_runs();
  const Step* const end = run.steps.data() + run.steps.size();
  for (const Step* next = run.steps.data(); next != end;) {
    if (skips_intervals_) next = skip_interval(next, end);
    if (has_runs) next = take_branch_run(next, end);
    if (next == end) break;
    edit_stack(next);
    const Step& step = *next++;
    switch (step.kind) {
      case Step::Kind::kBranch:
        take_instructions(step);
        edit_stack(next);
        take_branch(step);
        break;
      case Step::Kind::kRange:
      case Step::Kind::kDoubt: take_instructions(step); break;
      case Step::Kind::kTrail: take_trail(step); break;
      case Step::Kind::kCounted:
      case Step::Kind::kHits:
      case Step::Kind::kRepeat: break;
      case Step::Kind::kKnownIp: take_known_ip(step); break;
      case Step::Kind::kEvent: take_event(step, run.batch->events[step.to]); break;
      case Step::Kind::kOperation: take_operation(step, run.batch->operations[step.to]); break;
      case Step::Kind::kProgress: stream.period.set_clock(step.from); continue;
      case Step::Kind::kPause: stream.period.pause(); continue;
      case Step::Kind::kCycles:
        stream.totals.cycles = step.from;
        stream.cycles = (step.marks & Step::kLasting) != 0 ? StreamState::Cycles::kLasting
                                                           : StreamState::Cycles::kFresh;
        continue;
    }
    if (stream.cycles == StreamState::Cycles::kFresh) stream.cycles = StreamState::Cycles::kStale;
  }
  edit_stack(end);
}

uint64_t Synthesizer::nanoseconds(uint64_t ticks) {
  if (settings_.source.timeless) return 0;
  if (ticks != converted_ticks_) {
    converted_ticks_ = ticks;
    converted_time_ = settings_.source.scale.to_nanoseconds(ticks);
  }
  return converted_time_;
}

bool Synthesizer::in_time(const Step& step) {
  // True stacks need the other CPUs decoded too.
  if (settings_.true_chains && !settings_.filter.keeps_cpu(context_->cpu)) return false;
  return settings_.filter.times.empty() || settings_.filter.keeps_time(nanoseconds(step.time));
}

bool Synthesizer::is_skipped() {
  if (shared_.events >= settings_.itrace.skip) return false;
  ++shared_.events;
  return true;
}

void Synthesizer::take_instructions(const Step& step) {
  StreamState& stream = *stream_;
  uint64_t left = step.count;
  const bool is_block = step.block != nullptr || step.kind == Step::Kind::kRange;
  if (settings_.events.instructions() != nullptr &&
      (left != 0 || step.kind == Step::Kind::kRange)) {
    if (settings_.itrace.ranges) [[unlikely]]
      return sample_range(step);
    Period& period = stream.period;
    if (is_block && (step.marks & Step::kContinued) == 0) period.look_at_clock();
    while (left >= period.due()) {
      left -= period.due();
      stream.totals.instructions += period.due();
      period.advance(period.due());
      if (step.kind != Step::Kind::kDoubt) {
        sample_instruction(step, step.last - left);
      } else if (period.takes_all()) {
        ++stream
              .sampled_instructions;  // perf adds it to the next sample, though it may not have run
      }
      if (left == 0 && (!is_block || (step.flags & branch::kBranch) != 0)) return;
      period.look_at_clock();
    }
    if (left != 0) period.advance(left);
  }
  stream.totals.instructions += left;
}

void Synthesizer::sample_instruction(const Step& step, unsigned index) {
  StreamState& stream = *stream_;
  const bool is_last = index == step.last;
  if (stream.skipped_frequency)
    offer_frequency(step, step.address_of(index), is_last ? step.to : 0);
  if (!in_time(step) || is_skipped()) {
    // As in perf, a stream's first sample also stands for the lead-in, unless periods are added up.
    if (settings_.itrace.adds_up || stream.sampled_instructions != 0) {
      stream.sampled_instructions = stream.totals.instructions;
    }
    return;
  }
  sample_.period = stream.totals.instructions - stream.sampled_instructions;
  stream.sampled_instructions = stream.totals.instructions;
  add_cycles(stream.at_last_instruction);
  if (sample_filter_ == nullptr) return;
  describe(*settings_.events.instructions(), step, step.address_of(index), is_last ? step.to : 0);
  if (!is_last) sample_.flags &= branch::kInTransaction;
  sample_.instruction = step.block->instruction(index);
  add_stacks();
  sample_filter_->pass(sample_);
}

void Synthesizer::sample_range(const Step& step) {
  if (sample_filter_ == nullptr || step.count == 0 || step.kind == Step::Kind::kDoubt ||
      !in_time(step)) {
    return;
  }
  describe(*settings_.events.instructions(), step, step.address_of(step.last + 1 - step.count),
           step.address_of(step.last));
  sample_.period = step.count;
  sample_.instruction = step.block->instruction(step.last);
  sample_filter_->pass(sample_);
}

void Synthesizer::take_known_ip(const Step& step) {
  if (settings_.events.instructions() == nullptr || !in_time(step) || is_skipped()) return;
  if (sample_filter_ == nullptr) return;
  describe(*settings_.events.instructions(), step, step.from, step.to);
  sample_.period = 1;
  sample_.cycles = 0;
  add_stacks();
  sample_filter_->pass(sample_);
}

bool Synthesizer::enters_branch_stack(const Step& step) const {
  return !settings_.itrace.flushes_branch_stacks ||
         ((step.flags & (branch::kTraceBegin | branch::kTraceEnd)) == 0 &&
          (step.marks & Step::kSuperseded) == 0);
}

void Synthesizer::flush_branch_stack(const Step& end) {
  StreamState& stream = *stream_;
  sample_.period = stream.totals.instructions - stream.sampled_instructions;
  stream.sampled_instructions = stream.totals.instructions;
  stream.period = settings_.period();
  if (!is_skipped() && sample_filter_ != nullptr) {
    describe(*settings_.events.instructions(), end, end.from, 0);
    add_stacks();
    sample_filter_->pass(sample_);
  }
  if (stack_ != nullptr) stack_->forget_branches();
}

void Synthesizer::take_branch(const Step& step) {
  if (!in_time(step)) return;
  if (settings_.itrace.flushes_branch_stacks && (step.flags & branch::kTraceEnd) != 0) {
    flush_branch_stack(step);
    if ((step.flags & branch::kBranch) == 0) return;  // the input has ended
  }
  if (stream_->skipped_frequency) offer_frequency(step, step.from, step.to);
  if (stack_ != nullptr) {
    stack_->enter_epoch(context_->epoch);
    if (const size_t most = settings_.itrace.branch_stack_size;
        most != 0 && enters_branch_stack(step)) {
      // Those of the interrupt that takes a sample will be left out.
      const size_t kept = settings_.itrace.adds_branch_stacks ? most + Itrace::kLongestStack : most;
      stack_->remember_branch(step, kept, settings_.source.branch_entry_flags);
    }
    if (settings_.keeps_perfs_calls && (step.flags & branch::kCallOrReturn) != 0) {
      stack_->take_call_or_return(step);
    }
  }
  if (settings_.events.branches() == nullptr) return;
  if (branch_filter_ == 0 && (step.marks & Step::kSuperseded) != 0) return;
  if ((branch_filter_ != 0 && (step.flags & branch_filter_) == 0) || is_skipped()) return;
  add_cycles(stream_->at_last_branch);
  if (sample_filter_ == nullptr) return;
  describe(*settings_.events.branches(), step, step.from, step.to);
  sample_.period = 1;
  sample_.instruction = step.instruction();
  sample_filter_->pass(sample_);
}

void Synthesizer::describe(const perfdata::Event& event, const Step& step, uint64_t ip,
                           uint64_t addr) {
  using perfdata::CpuMode;
  sample_.event = &event;
  sample_.id = sample_.stream_id = event.ids.front();
  sample_.time = nanoseconds(step.time);
  sample_.ip = ip;
  sample_.addr = addr;
  sample_.mode =
      (ip != 0 ? ip : addr) >= settings_.source.kernel_start ? CpuMode::kKernel : CpuMode::kUser;
  sample_.flags = step.flags;
  sample_.instruction = {};
  sample_.callchain = {};
  sample_.branches = {};
  sample_.has_call_stack = stack_ != nullptr;
  sample_.call_depth = stack_ != nullptr ? stack_->depth(settings_.true_depths) : 0;
  sample_.instruction_set = step.block != nullptr ? step.block->set : isa::InstructionSet::kOfImage;
}

void Synthesizer::add_stacks() {
  static const ThreadStack no_stack;
  const ThreadStack& stack = stack_ != nullptr ? *stack_ : no_stack;
  if (const size_t most = settings_.itrace.callchain_size; most != 0) {
    stack.fill_callchain(settings_.true_chains, sample_.ip, most, settings_.source.kernel_start,
                         callchain_);
    sample_.callchain = callchain_;
  }
  const auto branches = stack.last_branches();
  sample_.branches =
      branches.first(std::min<size_t>(branches.size(), settings_.itrace.branch_stack_size));
}

void Synthesizer::add_cycles(StreamState::Totals& at_last) {
  const StreamState::Totals& totals = stream_->totals;
  const bool known = stream_->cycles != StreamState::Cycles::kStale;
  sample_.cycles = known ? totals.cycles - at_last.cycles : 0;
  if (sample_.cycles == 0) return;
  sample_.instructions = totals.instructions - at_last.instructions;
  at_last = totals;
}

}  // namespace branchline::perf_compat::samples
