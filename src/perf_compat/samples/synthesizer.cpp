#include "perf_compat/samples/synthesizer.h"

namespace branchline::perf_compat::samples {

using trace::Step;
namespace branch = isa::branch;

Period Recipe::period() const {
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

Synthesizer::Synthesizer(const Recipe& recipe, SharedState& shared, Gate* gate)
    : recipe_(recipe),
      shared_(shared),
      gate_(gate),
      branch_filter_(
          (recipe.itrace.calls ? branch::kCall | branch::kAsync | branch::kTraceEnd : 0) |
          (recipe.itrace.returns ? branch::kReturn | branch::kTraceBegin : 0)),
      has_lulls_(recipe.events.instructions() != nullptr && recipe.events.branches() == nullptr &&
                 !recipe.period().takes_all() && !recipe.keeps_perfs_calls &&
                 recipe.filter.times.empty()),
      converted_time_(recipe.source.scale.to_nanoseconds(0)) {}

inline void Synthesizer::edit_stack(const Step* before) {
  for (; !edits_.empty() && edits_[0].before <= before; edits_ = edits_.subspan(1)) {
    stack_->edit(edits_[0]);
  }
}

void Synthesizer::take(const engine::Run& run, StreamState& stream, ThreadStack* stack,
                       std::span<const query::calls::StackEdit> edits) {
  edits_ = stack != nullptr ? edits : edits.first(0);
  stream_ = &stream;
  stack_ = stack;
  context_ = run.context;
  batch_ = run.batch;
  sample_.thread = &context_->thread;
  sample_.pid = context_->thread.pid;
  sample_.tid = context_->thread.tid;
  sample_.cpu = context_->cpu;
  sample_.epoch = context_->epoch;
  if (gate_ != nullptr) gate_->set_thread(context_->thread);

  const bool has_runs = has_branch_runs();
  const Step* const end = run.steps.data() + run.steps.size();
  for (const Step* next = run.steps.data(); next != end;) {
    if (has_lulls_) next = pass_lull(next, end);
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
      case Step::Kind::kHits: break;
      case Step::Kind::kRepeat: take_repeat(step, end); break;
      case Step::Kind::kSighting: take_sighting(step); break;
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
  if (recipe_.source.timeless) return 0;
  if (ticks != converted_ticks_) {
    converted_ticks_ = ticks;
    converted_time_ = recipe_.source.scale.to_nanoseconds(ticks);
  }
  return converted_time_;
}

bool Synthesizer::in_time(const Step& step) {
  // True stacks need the other CPUs decoded too.
  if (recipe_.true_chains && !recipe_.filter.keeps_cpu(context_->cpu)) return false;
  return recipe_.filter.times.empty() || recipe_.filter.keeps_time(nanoseconds(step.time));
}

bool Synthesizer::is_skipped() {
  if (shared_.events >= recipe_.itrace.skip) return false;
  ++shared_.events;
  return true;
}

void Synthesizer::take_instructions(const Step& step) {
  StreamState& stream = *stream_;
  uint64_t left = step.count;
  const bool is_block = step.block != nullptr || step.kind == Step::Kind::kRange;
  if (recipe_.events.instructions() != nullptr && (left != 0 || step.kind == Step::Kind::kRange)) {
    if (recipe_.itrace.ranges) [[unlikely]]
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
    if (recipe_.itrace.adds_up || stream.sampled_instructions != 0) {
      stream.sampled_instructions = stream.totals.instructions;
    }
    return;
  }
  sample_.period = stream.totals.instructions - stream.sampled_instructions;
  stream.sampled_instructions = stream.totals.instructions;
  add_cycles(stream.at_last_instruction);
  if (gate_ == nullptr) return;
  describe(*recipe_.events.instructions(), step, step.address_of(index), is_last ? step.to : 0);
  if (!is_last) sample_.flags &= branch::kInTransaction;
  sample_.instruction = step.block->instruction(index);
  add_stacks();
  gate_->pass(sample_);
}

void Synthesizer::sample_range(const Step& step) {
  if (gate_ == nullptr || step.count == 0 || step.kind == Step::Kind::kDoubt || !in_time(step)) {
    return;
  }
  describe(*recipe_.events.instructions(), step, step.address_of(step.last + 1 - step.count),
           step.address_of(step.last));
  sample_.period = step.count;
  sample_.instruction = step.block->instruction(step.last);
  gate_->pass(sample_);
}

void Synthesizer::take_sighting(const Step& step) {
  if (recipe_.events.instructions() == nullptr || !in_time(step) || is_skipped()) return;
  if (gate_ == nullptr) return;
  describe(*recipe_.events.instructions(), step, step.from, step.to);
  sample_.period = 1;
  sample_.cycles = 0;
  add_stacks();
  gate_->pass(sample_);
}

bool Synthesizer::enters_branch_stack(const Step& step) const {
  return !recipe_.itrace.flushes_branch_stacks ||
         ((step.flags & (branch::kTraceBegin | branch::kTraceEnd)) == 0 &&
          (step.marks & Step::kSuperseded) == 0);
}

void Synthesizer::flush_branch_stack(const Step& end) {
  StreamState& stream = *stream_;
  sample_.period = stream.totals.instructions - stream.sampled_instructions;
  stream.sampled_instructions = stream.totals.instructions;
  stream.period = recipe_.period();
  if (!is_skipped() && gate_ != nullptr) {
    describe(*recipe_.events.instructions(), end, end.from, 0);
    add_stacks();
    gate_->pass(sample_);
  }
  if (stack_ != nullptr) stack_->forget_branches();
}

void Synthesizer::take_branch(const Step& step) {
  if (!in_time(step)) return;
  if (recipe_.itrace.flushes_branch_stacks && (step.flags & branch::kTraceEnd) != 0) {
    flush_branch_stack(step);
    if ((step.flags & branch::kBranch) == 0) return;  // the input has ended
  }
  if (stream_->skipped_frequency) offer_frequency(step, step.from, step.to);
  if (stack_ != nullptr) {
    stack_->enter_epoch(context_->epoch);
    if (const size_t most = recipe_.itrace.branch_stack_size;
        most != 0 && enters_branch_stack(step)) {
      stack_->remember_branch(step, most, recipe_.source.branch_entry_flags);
    }
    if (recipe_.keeps_perfs_calls && (step.flags & branch::kCallOrReturn) != 0) {
      stack_->take_call_or_return(step);
    }
  }
  if (recipe_.events.branches() == nullptr) return;
  if (branch_filter_ == 0 && (step.marks & Step::kSuperseded) != 0) return;
  if ((branch_filter_ != 0 && (step.flags & branch_filter_) == 0) || is_skipped()) return;
  add_cycles(stream_->at_last_branch);
  if (gate_ == nullptr) return;
  describe(*recipe_.events.branches(), step, step.from, step.to);
  sample_.period = 1;
  sample_.instruction = step.instruction();
  gate_->pass(sample_);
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
      (ip != 0 ? ip : addr) >= recipe_.source.kernel_start ? CpuMode::kKernel : CpuMode::kUser;
  sample_.flags = step.flags;
  sample_.instruction = {};
  sample_.callchain = {};
  sample_.branches = {};
  sample_.has_call_stack = stack_ != nullptr;
  sample_.call_depth = stack_ != nullptr ? stack_->depth(recipe_.true_depths) : 0;
  sample_.instruction_set = step.block != nullptr ? step.block->set : isa::InstructionSet::kOfImage;
}

void Synthesizer::add_stacks() {
  static const ThreadStack no_stack;
  const ThreadStack& stack = stack_ != nullptr ? *stack_ : no_stack;
  if (const size_t most = recipe_.itrace.callchain_size; most != 0) {
    stack.fill_callchain(recipe_.true_chains, sample_.ip, most, recipe_.source.kernel_start,
                         callchain_);
    sample_.callchain = callchain_;
  }
  sample_.branches = stack.last_branches();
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
