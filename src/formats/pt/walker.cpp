#include "formats/pt/walker.h"

#include <algorithm>

#include "formats/pt/context_switch.h"
#include "formats/pt/filters.h"
#include "formats/pt/sprint.h"

namespace branchline::formats::pt {
namespace {

using isa::Exit;
using trace::Depth;
using trace::ErrorCode;
using trace::LoadedBlock;
using trace::Step;
namespace branch = isa::branch;

// Notices a circle of direct branches, which no packet could ever end. It compares each target with
// one that it remembers, and remembers for one branch longer each time, so it stops where perf
// does.
class LoopGuard {
 public:
  bool is_stuck(uint64_t target) {
    constexpr int kMaxBranches = 100000;
    ++branches_;
    if (branches_ > kMaxBranches + 1 || (branches_ > 2 && target == remembered_)) return true;
    if (branches_ == renewal_) {
      remembered_ = target;
      renewal_ += ++patience_;
    }
    return false;
  }

 private:
  int branches_ = 0;
  int renewal_ = 2;
  int patience_ = 0;
  uint64_t remembered_ = 0;
};

}  // namespace

Walker::Walker(const Setup& setup, const trace::Stream& stream, State& state, trace::Batch& batch)
    : setup_(setup),
      stream_(stream),
      state_(state),
      out_(setup.timeline, stream, batch, &setup.blocks.counts()),
      here_(LoadedBlock::at(state.ip)),
      return_count_(state.returns.size()) {
  for (const uint64_t address : state.returns) returns_.push_back(LoadedBlock::at(address));
  if (setup.sprint != nullptr && setup.request.depth == Depth::kCounts) {
    out_.collect_tallies = [this] { setup_.sprint->move_tallies_to(out_); };
  }
  attribute();
}

void Walker::finish() {
  out_.finish(state_.time.horizon);
  if (!state_.time.started) out_.discard();
  // Nothing shows these, and without timing packets no worker could guess them.
  if (!keeps_time()) state_.time = {.started = true};
  state_.ip = ip();
  state_.returns.clear();
  for (size_t i = 0; i < return_count_; ++i) state_.returns.push_back(returns_[i].address());
}

void Walker::go_to(uint64_t address) {
  here_ = LoadedBlock::at(address);
  state_.guest = state_.next_guest;
  if (state_.set != state_.next_set) {
    state_.set = state_.next_set;
    refresh_view();
  }
}

void Walker::enter_span() { attribute(); }

bool Walker::is_at_vm_entry() {
  const symbols::Image* unreadable = nullptr;
  return !state_.guest && setup_.blocks.prepare(here_, view_, unreadable) && block().count == 1 &&
         (block().flags & branch::kVmEntry) != 0;
}

Walker::Reached Walker::walk(const Goal& goal) {
  for (LoopGuard guard;;) {
    if (goal.address != 0 && ip() == goal.address) {
      pass(here_, 0);
      state_.last_branch = {};
      return Reached::kGoal;
    }
    if (state_.switch_address != 0 && ip() == state_.switch_address &&
        reach_switch(switches(), state_)) {
      attribute();
    }
    const symbols::Image* unreadable = nullptr;
    if (state_.guest || !setup_.blocks.prepare(here_, view_, unreadable)) {
      pass(here_, 0);
      fail(ErrorCode::kNoInstruction, unreadable);
      return Reached::kError;
    }
    if (stop_within_block(goal.address)) return Reached::kGoal;

    const LoadedBlock place = here_;
    if (block().exit == Exit::kRunOn) {
      here_ = place.next(false);
      pass(place, place.block->count);
      continue;
    }
    if (!block().is_direct()) return Reached::kDecision;

    const uint64_t target = place.next(true).address();
    if (guard.is_stuck(target)) {
      contradict(ErrorCode::kEndlessLoop);
      return Reached::kError;
    }
    const bool leaves = goal.disabling && leaves_traced_range(target, goal.disabled_at);
    use_return_stack();
    here_ = place.next(true);
    close(place, target, leaves ? branch::kTraceEnd : 0, true, leaves);
    if (leaves || (goal.emulated_write && place.block->starts_emulated_ptwrite())) {
      return Reached::kGoal;
    }
  }
}

void Walker::notice_endless_loop() {
  const symbols::Image* unreadable = nullptr;
  LoadedBlock place = here_;
  bool has_jumped = false;
  for (LoopGuard guard; !state_.guest && setup_.blocks.prepare(place, view_, unreadable);) {
    if (has_jumped && ip() - place.address() <= place.block->last_offset) {
      return out_.add_endless_loop(state_.time.horizon);
    }
    const bool jumps = place.block->exit != Exit::kRunOn;
    if (jumps && !place.block->is_direct()) return;
    place = place.next(jumps);
    if (jumps && guard.is_stuck(place.address())) return;
    has_jumped = has_jumped || jumps;
  }
}

bool Walker::stop_within_block(uint64_t address) {
  const LoadedBlock place = here_;
  const uint64_t offset = address - place.address();
  if (address == 0 || offset > block().last_offset) return false;
  const uint16_t* start = std::lower_bound(block().starts, block().starts + block().count, offset);
  if (*start != offset) return false;
  here_ = LoadedBlock::at(address);
  pass(place, start - place.block->starts);
  state_.last_branch = {};
  return true;
}

// Without its target (erratum SKL014), the end of trace can be placed only by the filters.
bool Walker::leaves_traced_range(uint64_t target, uint64_t disabled_at) const {
  const auto& filters = setup_.config.filters;
  if (filters.empty()) return disabled_at != 0 && target == disabled_at;
  return is_filtered_out(filters, view_, target);
}

// Every near return pops, compressed or not. perf's stack has no limit, and neither has ours.
void Walker::use_return_stack() {
  if (block().exit == Exit::kCall || block().exit == Exit::kIndirectCall) {
    if (return_count_ == returns_.size()) returns_.emplace_back();
    returns_[return_count_++] = here_.next(false);
  } else if (block().exit == Exit::kReturn && return_count_ != 0) {
    --return_count_;
  }
}

void Walker::take_conditional(bool taken) {
  const LoadedBlock place = here_;
  here_ = place.next(taken);
  if (!taken && !setup_.request.samples_each_instruction) state_.cycles.fresh = false;
  close(place, taken ? ip() : 0, 0, taken, true);
}

bool Walker::take_return() {
  if (return_count_ == 0) return false;
  const LoadedBlock place = here_;
  here_ = returns_[--return_count_];
  close(place, ip(), 0, true, true);
  return true;
}

void Walker::take_indirect(uint64_t target, isa::BranchFlags extra, bool lags) {
  const LoadedBlock place = here_;
  use_return_stack();
  go_to(target != 0 ? target : place.last_address());
  close(place, state_.guest ? 0 : target, extra, true, !lags);
}

bool Walker::take_exit(uint64_t disabled_at) {
  const LoadedBlock place = here_;
  const uint64_t target = place.next(true).address();
  const bool falls_out =
      setup_.config.filters.empty() && disabled_at == place.next(false).address();
  if (!falls_out && !leaves_traced_range(target, disabled_at)) return false;
  here_ = place.next(!falls_out);
  close(place, 0, 0, false, true);
  // perf gives the target as this branch's source, too.
  const auto flags = static_cast<isa::BranchFlags>(place.block->flags | branch::kTraceEnd);
  mark({.from = ip(), .to = ip(), .flags = flags, .branch = true});
  return true;
}

void Walker::contradict(ErrorCode code) {
  const LoadedBlock place = here_;
  use_return_stack();
  stop_at_branch();
  state_.last_branch = {place.block};
  ++state_.time.instructions;
  if (setup_.request.depth == Depth::kInstructions) {
    out_.add({.count = 1, .kind = Step::Kind::kDoubt});
  }
  if (code == ErrorCode::kEndlessLoop) here_ = LoadedBlock::at(place.next(true).address());
  fail(code);
}

void Walker::stop_at_branch() {
  const LoadedBlock place = here_;
  here_ = LoadedBlock::at(place.last_address());
  pass(place, place.block->last());
  state_.last_branch = {};
}

isa::BranchFlags Walker::transaction_flag() const {
  return (state_.transaction & State::kInTransaction) != 0 ? branch::kInTransaction : 0;
}

bool Walker::wants_branch(isa::BranchFlags flags) const {
  const Depth depth = setup_.request.depth;
  return depth >= Depth::kBranches ||
         (depth == Depth::kCalls && (flags & branch::kCallOrReturn) != 0);
}

// The first `count` instructions of a block, none of them a branch.
void Walker::pass(LoadedBlock place, uint16_t count) {
  state_.time.instructions += count;
  if (count == 0) {
    // Even a walk of no length lets perf's period in time move on.
    if (setup_.request.progress) out_.add({.kind = Step::Kind::kRange});
    return;
  }
  if (!wants_instructions()) return notice_new_owner();
  stamp();
  const uint16_t last = count - 1;
  out_.add({.from = place.address() + place.block->starts[last],
            .time = state_.time.shown,
            .block = place.block,
            .flags = transaction_flag(),
            .last = last,
            .count = count,
            .kind = Step::Kind::kRange});
}

// A whole block. The hot loop writes the same steps for the blocks that it handles.
void Walker::close(LoadedBlock place, uint64_t to, isa::BranchFlags flags, bool taken,
                   bool settles) {
  const trace::Block& block = *place.block;
  StepTime& time = state_.time;
  Step step{.from = place.last_address(),
            .to = to,
            .block = &block,
            .flags = static_cast<isa::BranchFlags>(flags | block.flags | transaction_flag()),
            .last = block.last(),
            .count = block.count,
            .kind = taken ? Step::Kind::kBranch : Step::Kind::kRange};
  const bool estimated = settles && enters_user_space(step.from, to);
  const bool time_moves =
      state_.clock.now > std::max(time.shown, time.settled) || estimated || state_.cycles.fresh;
  if (wants_instructions() && settles && time_moves && block.count > 1) {
    pass(place, block.last());
    step.count = 1;
    step.marks = Step::kContinued;
  }
  time.instructions += step.count;
  state_.last_branch = {&block};
  if (settles) settle();
  if (!taken && !wants_instructions()) return notice_new_owner();
  estimated ? stamp_estimate() : stamp();
  step.time = time.shown;
  if (setup_.request.depth == Depth::kCounts && step.count == block.count) {
    out_.tally(place);
  } else if (wants_branch(step.flags)) {
    out_.add(step);
  }
}

void Walker::mark(const Mark& mark) {
  StepTime& time = state_.time;
  if (!mark.lags) settle();
  if (mark.at_psb && state_.clock.last_tsc != 0) time.settled = state_.clock.last_tsc;
  enters_user_space(mark.from, mark.to) ? stamp_estimate() : stamp();
  if (mark.from == 0 && mark.to != 0 && state_.switch_address != 0 &&
      stop_delaying_switch(switches(), state_))
    attribute();

  const std::optional<uint64_t>& waits_until = setup_.request.frequency_waits_until;
  if (waits_until) state_.frequency_caught_up = time.shown > *waits_until;
  if (state_.reported_ratio != state_.clock.core_ratio || waits_until) {
    state_.reported_ratio = state_.clock.core_ratio;
    note({.kind = trace::Event::Kind::kFrequency, .payload = state_.clock.core_ratio});
  }
  // A guest's addresses mean nothing in the host's maps. Only the way in starts in the host.
  const bool from_guest = state_.guest && !mark.branch;
  Step step{.from = from_guest ? 0 : mark.from,
            .to = state_.guest ? 0 : mark.to,
            .time = time.shown,
            .flags = mark.flags};
  const auto add_events = [&](trace::Event::Kind first, trace::Event::Kind last) {
    for (trace::Event event : noted_) {
      if (event.kind != trace::Event::Kind::kSampleField) event.to = step.to;
      if (event.kind >= first && event.kind <= last) out_.add_event(step, event);
    }
  };
  add_events(trace::Event::Kind::kSampleField, trace::Event::Kind::kSample);
  add_events(trace::Event::Kind::kSyncPoint, trace::Event::Kind::kFrequency);
  add_events(trace::Event::Kind::kWaitHint, trace::Event::Kind::kPowerExit);
  if (mark.known_ip && wants_instructions() && !from_guest) {
    step.kind = Step::Kind::kKnownIp;
    out_.add(step);
  }
  add_events(trace::Event::Kind::kTransaction, trace::Event::Kind::kWrite);
  noted_.clear();

  if (!mark.branch || !wants_branch(mark.flags) || (step.from == 0 && step.to == 0)) return;
  step.kind = Step::Kind::kBranch;
  if (const trace::Block* last = state_.last_branch.block; last != nullptr) {
    step.block = last;
    step.last = last->last();
  }
  out_.add(step);
}

void Walker::fail(ErrorCode code, const symbols::Image* unreadable) {
  StepTime& time = state_.time;
  settle();
  noted_.clear();
  const uint64_t estimate = time.settled + state_.clock.ticks_for(setup_.config, time.instructions);
  // perf keeps quiet about a missing file after two errors, and then leaves the time alone.
  if (unreadable == nullptr && time.started) time.shown = estimate;
  out_.add_event({.from = ip(), .time = time.horizon},
                 {.kind = trace::Event::Kind::kError,
                  .error = code,
                  .in_guest = state_.guest && code == ErrorCode::kNoInstruction,
                  .payload = estimate,
                  .unreadable = unreadable});
  if (state_.sync == Sync::kFollowing) pass_over(1);  // the packet at fault has at least one byte
  if (code == ErrorCode::kNoInstruction) state_.sync = Sync::kSeekingWholeAddress;
  if (code == ErrorCode::kMismatch || code == ErrorCode::kEndlessLoop) {
    state_.sync = Sync::kSeekingAddress;
  }
}

void Walker::on_time() {
  state_.time.instructions = 0;
  if (setup_.request.progress) out_.add({.from = state_.clock.now, .kind = Step::Kind::kProgress});
}

void Walker::on_pause() {
  if (setup_.request.progress) out_.add({.kind = Step::Kind::kPause});
}

// A profile counts the run up to here, which no taken branch ends.
void Walker::break_off() {
  if (setup_.request.depth != Depth::kBranches || state_.sync != Sync::kFollowing) return;
  out_.add({.from = ip(), .time = state_.time.shown, .kind = Step::Kind::kPause});
}

void Walker::settle() {
  state_.time.settled = state_.clock.now;
  CycleCounter& cycles = state_.cycles;
  const bool approximate = setup_.request.cycles == trace::Request::Cycles::kApproximate;
  if (!cycles.fresh && !approximate) return;
  cycles.fresh = false;
  const uint8_t marks = approximate || !cycles.exact ? Step::kLasting : 0;
  out_.add({.from = cycles.total, .kind = Step::Kind::kCycles, .marks = marks});
}

void Walker::stamp() {
  state_.time.shown = std::max(state_.time.shown, state_.time.settled);
  reach_time();
}

// For instructions that get no step. The thread and its maps must change at the same one at any
// depth, or commands would follow different code.
void Walker::notice_new_owner() {
  if (state_.time.started && state_.time.settled >= out_.valid_until()) stamp();
}

// No timing packets are written for the way back from the kernel, so perf estimates the time.
void Walker::stamp_estimate() {
  StepTime& time = state_.time;
  if (!time.started) return stamp();
  time.shown = time.settled + state_.clock.ticks_for(setup_.config, time.instructions);
  reach_time();
}

bool Walker::enters_user_space(uint64_t from, uint64_t to) const {
  const uint64_t kernel = view_.kernel_start;
  return (from == 0 || from >= kernel) && to != 0 && to < kernel;
}

void Walker::reach_time() {
  StepTime& time = state_.time;
  time.horizon = std::max(time.horizon, time.shown);
  if (!time.started && time.shown != 0) {
    time.started = true;
    state_.reported_ratio.reset();
    out_.discard();
    if (setup_.request.progress) {
      out_.add({.from = state_.clock.now + time.instructions, .kind = Step::Kind::kProgress});
    }
  }
  if (time.horizon >= out_.valid_until()) attribute();
}

void Walker::attribute() {
  const size_t span = std::min(state_.reader.position.span, stream_.spans.size() - 1);
  const std::span<const trace::Switch> around = switches();
  out_.attribute(around, stream_.spans[span], state_.time.horizon, -1);
  const int32_t delayed =
      delayed_thread(setup_, around, stream_.first_thread, out_.context().thread.memory, state_);
  if (delayed != -1) out_.attribute(around, stream_.spans[span], state_.time.horizon, delayed);
  refresh_view();
}

void Walker::refresh_view() {
  const uint64_t before = view_.key();
  view_ = {out_.context().thread.memory, state_.set, setup_.config.kernel_start};
  if (view_.key() == before) return;
  here_ = LoadedBlock::at(ip());
  for (size_t i = 0; i < return_count_; ++i) returns_[i] = LoadedBlock::at(returns_[i].address());
}

}  // namespace branchline::formats::pt
