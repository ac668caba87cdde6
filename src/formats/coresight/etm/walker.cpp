#include "formats/coresight/etm/walker.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "isa/arm.h"

namespace branchline::formats::coresight::etm {
namespace {

using isa::Exit;
using trace::Depth;
using trace::ErrorCode;
using trace::LoadedBlock;
using trace::Step;
using Address = WalkState::Address;
namespace branch = isa::branch;

constexpr uint64_t kThumb = 1;
constexpr isa::BranchFlags kLeavesHandler = branch::kBranch | branch::kReturn | branch::kInterrupt;

// The instructions of a block that start before an offset into it.
uint16_t count_before(const trace::Block& block, uint64_t offset) {
  return std::lower_bound(block.starts, block.starts + block.count, offset) - block.starts;
}

}  // namespace

bool ReturnStack::operator==(const ReturnStack& other) const {
  if (depth_ != other.depth_) return false;
  for (ReturnStack a = *this, b = other; !a.empty(); a.pop(), b.pop()) {
    if (a.top() != b.top()) return false;
  }
  return true;
}

// Each worker has blocks of its own, so those are not compared.
bool Held::operator==(const Held& other) const {
  const auto key = [](const Held& held) {
    const Step step = held.range.value_or(Step());
    return std::tuple(held.range.has_value(), step.from, step.flags, step.count, step.kind,
                      held.exception, held.return_address, held.time, held.awaits_timestamp,
                      held.timed_at_target);
  };
  return key(*this) == key(other);
}

Walker::Walker(const Setup& setup, const trace::Stream& stream, WalkState& state,
               trace::Batch& batch)
    : setup_(setup),
      stream_(stream),
      state_(state),
      out_(setup.timeline, stream, batch, &setup.blocks.counts()) {
  view_.kernel_start = setup.kernel_start;
  look_up_owner();
}

void Walker::enter_span(size_t span, const Unit& unit) {
  state_.now.span = span;
  unit_ = &unit;
}

void Walker::leave_span() {
  // perf does not list where a stream's trace ends, but stacks and profiles need that branch.
  if (state_.now.span + 1 == stream_.spans.size()) end_trace(Step::kSuperseded);
  break_off();
  forget_context();
  state_.now.tid = -1;
  state_.in_guest = false;
}

void Walker::go_to(uint64_t address) {
  state_.knowledge = Address::kKnown;
  state_.address = address;
}

bool Walker::set_context(const Context& context) {
  const bool switches = context.tid != -1 && context.tid != state_.now.tid;
  const bool changes = switches || !state_.context || context.level != state_.context->level;
  if (switches) state_.now.tid = context.tid;
  // Under a kernel at EL2, only a guest runs at EL1. EL0 belongs to the kernel that ran last.
  if (context.level != 0) {
    state_.in_guest = context.level == 1 && unit_->names_threads && unit_->thread_is_vmid();
  }
  state_.context = {-1, context.level, context.is_64_bit};
  return changes;
}

void Walker::take_trace_info() {
  if (state_.knowledge == Address::kAwaited && !state_.returns.empty()) find_address();
  state_.returns.clear();
  // A pause may lie before a sync packet, so its timestamp fits the last branch only if trace goes
  // on.
  if (std::exchange(state_.held.awaits_timestamp, false)) state_.held.timed_at_target = true;
}

void Walker::take_timestamp(uint64_t time) {
  advance_time(time);
  if (std::exchange(state_.held.awaits_timestamp, false)) state_.held.time = state_.now.time;
}

void Walker::take_cycles(uint64_t count) {
  using Cycles = trace::Request::Cycles;
  if (setup_.request.cycles == Cycles::kNone) return;
  state_.cycles += count;
  const uint8_t marks = setup_.request.cycles == Cycles::kApproximate ? Step::kLasting : 0;
  out_.add({.from = state_.cycles, .kind = Step::Kind::kCycles, .marks = marks});
}

// With no address after an indirect branch, its target is on the return stack.
bool Walker::find_address() {
  if (lacks_target()) {
    const Step branch = state_.held.range.value_or(Step());
    state_.address = branch.from;
    fail(ErrorCode::kMismatch);
    if (branch.block == nullptr) return false;
    state_.knowledge = Address::kMissed;
    state_.address =
        branch.from + branch.instruction().size() + (isa::is_thumb(branch.block->set) ? kThumb : 0);
  } else if (state_.knowledge == Address::kAwaited) {
    go_to(state_.returns.top());
    state_.returns.pop();
  }
  return state_.knowledge == Address::kKnown && state_.context;
}

bool Walker::begin_range() {
  if (!find_address()) return false;
  const uint64_t address = state_.address & ~kThumb;
  view_.set = set_at(state_.address);
  if (state_.held.timed_at_target) state_.held.time = state_.now.time;
  write_held(state_.in_guest ? 0 : address);
  attribute();

  here_ = LoadedBlock::at(address);
  const symbols::Image* unreadable = nullptr;
  if (state_.in_guest || !setup_.blocks.prepare(here_, view_, unreadable)) {
    fail(ErrorCode::kNoInstruction, unreadable);
    return false;
  }
  if (std::exchange(state_.in_gap, false)) {
    state_.failed = false;
    write({.to = address, .time = state_.now.time, .flags = branch::kBranch | branch::kTraceBegin});
  }
  return true;
}

void Walker::take_atom(bool taken) {
  while (here_.block->exit == Exit::kRunOn) {
    hold(here_.block->count);
    if (!begin_range()) return;
  }
  hold(here_.block->count);
  if (taken) follow_branch();
}

void Walker::run_through(uint64_t last, bool taken) {
  if (!find_address() || (state_.address & ~kThumb) > (last & ~kThumb)) {
    break_off();
    go_to(last);
  }
  if (!run_up_to((last & ~kThumb) + 1)) return;
  if (taken && state_.held.range->count == here_.block->count) follow_branch();
}

// Holds the last range. There must be at least one instruction before `end`.
bool Walker::run_up_to(uint64_t end) {
  // Further than this, a run that meets a branch can only come from damage or the wrong code.
  constexpr uint64_t kFarthest = 64 << 10;
  while (begin_range()) {
    const trace::Block& block = *here_.block;
    hold(count_before(block, end - here_.address()));
    if ((state_.address & ~kThumb) >= end) return true;
    if (block.exit != Exit::kRunOn && end - state_.address > kFarthest) {
      fail(ErrorCode::kMismatch);
      break;
    }
  }
  return false;
}

// The first `count` instructions of the block, as if none of them branched.
void Walker::hold(uint16_t count) {
  const trace::Block& block = *here_.block;
  const uint16_t last = count - 1;
  Step step{.from = here_.address() + block.starts[last],
            .block = &block,
            .flags = count == block.count ? block.flags : isa::BranchFlags{0},
            .last = last,
            .count = count,
            .kind = Step::Kind::kRange};
  if (setup_.request.depth == Depth::kCounts) {
    // Order is of no concern, so it is counted at once.
    out_.add({step.from, 1, 0, &block, 0, last, count, Step::Kind::kRepeat, 0});
  }
  state_.held = {.range = step, .time = state_.now.time, .awaits_timestamp = true};
  state_.address += block.starts[count];
}

void Walker::follow_branch() {
  const trace::Block& block = *here_.block;
  if ((block.flags & branch::kBranch) == 0) return;
  state_.held.range->kind = Step::Kind::kBranch;
  if (unit_->has_return_stack() && (block.flags & branch::kCall) != 0) {
    state_.returns.push(state_.address);
  }
  if (block.exit == Exit::kExchange) {
    go_to(isa::exchange_target(block.instruction(block.last()), here_.last_address(), block.set));
  } else if (block.exit <= Exit::kCall) {
    go_to(here_.next(true).address() | (state_.address & kThumb));
  } else {
    state_.knowledge = Address::kAwaited;
    state_.address = 0;
  }
}

void Walker::take_exception(Exception exception, uint64_t return_address, bool runs_up_to_it) {
  const uint64_t end = return_address & ~kThumb;
  if (runs_up_to_it && lacks_target()) find_address();
  // OpenCSD, and so perf, runs up to an exception from behind a branch whose target never came.
  if (state_.knowledge == Address::kMissed) state_.knowledge = Address::kKnown;
  const bool runs = runs_up_to_it && find_address() && (state_.address & ~kThumb) < end;
  if (runs && !run_up_to(end)) return;
  if (state_.in_gap) return;
  go_to(return_address);

  std::optional<Step>& range = state_.held.range;
  isa::BranchFlags flags = branch::kBranch | branch::kCall | branch::kInterrupt;
  if (exception == Exception::kInterrupt) flags |= branch::kAsync;
  if (exception != Exception::kCall || !range || range->kind != Step::Kind::kRange ||
      state_.held.exception != 0) {
    return hold_exception(flags);
  }
  // SVC, HVC and SMC are themselves the branch.
  const bool is_system_call = isa::is_supervisor_call(range->instruction(), range->block->set);
  range->flags = is_system_call ? branch::kBranch | branch::kCall | branch::kSystemCall : flags;
  range->kind = Step::Kind::kBranch;
}

void Walker::take_exception_here(Exception exception) {
  if (state_.knowledge != Address::kKnown) return break_off();
  take_exception(exception, state_.address, false);
}

void Walker::hold_exception(isa::BranchFlags flags) {
  Held& held = state_.held;
  const uint64_t address = state_.address & ~kThumb;
  if (held.exception != 0) write_held(address);
  if (held.empty()) held.time = state_.now.time;
  held.exception = flags;
  held.return_address = address;
  held.awaits_timestamp = true;
}

void Walker::take_exception_return() {
  std::optional<Step>& range = state_.held.range;
  if (range && range->kind == Step::Kind::kBranch) range->flags = kLeavesHandler;
}

void Walker::abort_transaction() {
  if (state_.in_gap || state_.knowledge != Address::kKnown) return break_off();
  hold_exception(branch::kBranch | branch::kAbort);
}

// The way is known only if it is straight.
void Walker::skip(uint64_t count, uint64_t next) {
  if (count != 0 && !lacks_target() && begin_range() && count <= here_.block->count) {
    const trace::Block& block = *here_.block;
    const bool falls_through = here_.address() + block.starts[count] == (next & ~kThumb);
    if (falls_through || (count == block.count && block.flags != 0)) {
      hold(count);
      if (!falls_through) follow_branch();
      return go_to(next);
    }
  }
  break_off();
  go_to(next);
}

void Walker::end_trace(uint8_t marks) {
  Held& held = state_.held;
  if (held.exception != 0) {
    // As in perf, trace that ends in an exception ends at the last instruction that ran.
    const Step end{.from = held.range ? held.range->from : held.return_address,
                   .time = held.time,
                   .flags = static_cast<isa::BranchFlags>(held.exception | branch::kTraceEnd),
                   .marks = marks};
    held.exception = 0;
    if (held.range) held.range->marks = Step::kSuperseded;
    write_held(held.return_address);
    write(end);
  } else if (held.range) {
    held.range->flags |= branch::kBranch | branch::kTraceEnd;
    held.range->kind = Step::Kind::kBranch;
    held.range->marks = marks;
    write_held(0);
  }
}

void Walker::break_off() {
  end_trace(0);
  state_.in_gap = true;
  state_.knowledge = Address::kUnknown;
  state_.address = 0;
  state_.returns.clear();
}

void Walker::fail(ErrorCode code, const symbols::Image* unreadable) {
  const uint64_t address = state_.address & ~kThumb;
  break_off();
  attribute();
  const uint64_t time = state_.now.time;
  out_.add_event({.from = address, .time = time},
                 {.kind = trace::Event::Kind::kError,
                  .error = code,
                  .in_guest = state_.in_guest && code == ErrorCode::kNoInstruction,
                  .payload = time,
                  .unreadable = unreadable});
  if (!std::exchange(state_.failed, true)) read(1);  // the packet at fault has at least one byte
}

void Walker::write_held(uint64_t target) {
  if (state_.held.empty()) return;
  const Held held = std::exchange(state_.held, {});
  if (held.range) {
    Step step = *held.range;
    step.time = held.time;
    if (step.kind == Step::Kind::kBranch)
      step.to = held.exception != 0 ? held.return_address : target;
    if (step.flags == kLeavesHandler && step.to != 0 && follows_system_call(step.to)) {
      step.flags = branch::kBranch | branch::kReturn | branch::kSystemCall;
    }
    write(step);
  }
  if (held.exception != 0) {
    write({.from = held.return_address, .to = target, .time = held.time, .flags = held.exception});
  }
}

void Walker::write(const Step& step) {
  const Depth depth = setup_.request.depth;
  const bool wanted = depth == Depth::kBranches ||
                      (depth == Depth::kCalls && (step.flags & branch::kCallOrReturn) != 0);
  if (depth == Depth::kInstructions || (wanted && step.kind == Step::Kind::kBranch)) out_.add(step);
}

bool Walker::follows_system_call(uint64_t address) {
  view_.set = set_at(state_.address);
  const Bytes before = code_at(address - (isa::is_thumb(view_.set) ? 2 : 4));
  return isa::is_supervisor_call(before, view_.set);
}

Bytes Walker::code_at(uint64_t address) {
  const WalkState::Owner& owner = state_.now;
  if (owner == state_.shown) return setup_.blocks.bytes_at(address, view_);
  // The held range still belongs to the last owner, so the batch must not learn of this one yet.
  trace::BlockCache::View view = view_;
  view.memory =
      setup_.timeline.attribute(stream_, stream_.spans[owner.span], owner.lookup_time(), owner.tid)
          .context.thread.memory;
  return setup_.blocks.bytes_at(address, view);
}

void Walker::attribute() {
  const WalkState::Owner& now = state_.now;
  WalkState::Owner& shown = state_.shown;
  const bool time_moved = now.time != shown.time;
  const bool changed = now.span != shown.span || now.tid != shown.tid ||
                       (time_moved && (shown.time == 0 || now.time >= out_.valid_until()));
  shown = now;
  if (changed) look_up_owner();
  if (time_moved && setup_.request.progress) {
    out_.add({.from = now.time, .kind = Step::Kind::kProgress});
  }
}

void Walker::look_up_owner() {
  const WalkState::Owner& owner = state_.shown;
  out_.attribute(stream_.spans[owner.span], owner.lookup_time(), owner.tid);
  view_.memory = out_.context().thread.memory;
}

isa::InstructionSet Walker::set_at(uint64_t address) const {
  using enum isa::InstructionSet;
  const bool waits = unit_->traces_waits();
  if (is_64_bit()) return waits ? kA64WithWaits : kA64;
  if ((address & kThumb) != 0) return waits ? kT32WithWaits : kT32;
  return waits ? kA32WithWaits : kA32;
}

}  // namespace branchline::formats::coresight::etm
