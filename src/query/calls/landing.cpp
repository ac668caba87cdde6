// What a transfer does to the running thread's stack, when it is not a plain call or return.

#include <algorithm>
#include <utility>

#include "query/calls/tracker.h"

namespace branchline::query::calls {

using Kind = Transfer::Kind;

void Tracker::take_unusual(const Transfer& transfer) {
  Tracked& thread = *running_;
  if (transfer.to != 0) thread.address = transfer.to;
  if (transfer.kind == Kind::kProgress) return;
  if (thread.absence.away != Away::kNo) {
    tell_kernel_time(thread);
    thread.absence = {};
  }
  if (follows_notes_ && follow_noted_switch(transfer)) return;
  if (frames().empty()) {
    if (transfer.kind == Kind::kEnd || transfer.kind == Kind::kOrigin) return;
    return start_stack(transfer);
  }
  switch (transfer.kind) {
    case Kind::kCall: return call(transfer, transfer.link);
    case Kind::kReturn: return take_return(transfer);
    case Kind::kJump:
    case Kind::kIndirectJump: return jump(transfer);
    case Kind::kKernelEntry:
      return push({.function = transfer.function,
                   .return_address = transfer.link,
                   .kind = Frame::Kind::kKernelEntry},
                  Edge::kCall);
    case Kind::kKernelExit: return leave_kernel(transfer);
    case Kind::kBegin: return resume(transfer, std::exchange(thread.resumes_at, 0));
    case Kind::kEnd: return end_trace(transfer);
    case Kind::kInside: return replace_top(transfer, false);  // it ran on into the next function
    case Kind::kProgress:
    case Kind::kNotice: return;
    case Kind::kOrigin:
      if (frames().back().stub_return != 0) return;
      thread.origin = transfer.origin;
      move_inline(thread, std::exchange(frames().back().inlined, transfer.origin->inlined),
                  transfer.origin->inlined, Edge::kCall);
      if (thread.selected) observer_.line(thread, *transfer.origin);
  }
}

void Tracker::call(const Transfer& transfer, uint64_t return_address) {
  Frame& top = frames().back();
  const Role role = transfer.function->role;
  const bool is_direct = transfer.kind == Kind::kCall && !transfer.at_entry;
  if (is_direct && transfer.thunk > Thunk::kEntry) {
    top.thunk = transfer.thunk;
    return;
  }
  if (role == Role::kStub || (is_direct && transfer.thunk == Thunk::kEntry)) {
    top.stub_return = return_address;
    top.stub_is_inline = role != Role::kStub;
    return;
  }
  // Another thread may resume the goroutine while this one is still in the scheduler.
  const bool parks = top.function->role == Role::kParksGoroutine && role != Role::kKeepsGoroutine &&
                     role != Role::kSavesGoroutine;
  if (parks || role == Role::kSchedules) give_up_kept(*running_);
  const bool local = !transfer.at_entry && transfer.function == top.function;
  push({.function = transfer.function,
        .return_address = return_address,
        .kind = local ? Frame::Kind::kLocalCall : Frame::Kind::kCall},
       Edge::kCall);
  note_role(*transfer.function);
}

void Tracker::note_role(const Function& function) {
  if (function.role == Role::kSetsJump && frames().size() > 1) {
    Frame& caller = frames().end()[-2];
    const uint64_t earlier = std::exchange(caller.jump_target, frames().back().return_address);
    if (earlier != 0 && earlier != caller.jump_target) caller.has_more_jump_targets = true;
  } else if (function.role == Role::kParksGoroutine || function.role == Role::kGrowsStack) {
    park_goroutine(function);
  }
}

void Tracker::replace_top(const Transfer& transfer, bool is_call) {
  const Frame old = frames().back();
  if (old.function == transfer.function || transfer.function->role == Role::kStub) return;
  pop(Edge::kTailCall);
  push({.function = transfer.function,
        .return_address = old.return_address,
        .jump_target = old.jump_target,
        .jumped_from = transfer.kind == Kind::kIndirectJump ? old.function : old.jumped_from,
        .kind = old.kind,
        .has_more_jump_targets = old.has_more_jump_targets,
        .is_inherited = old.is_inherited},
       is_call ? Edge::kTailCall : Edge::kCut);
  if (is_call) note_role(*transfer.function);
}

void Tracker::jump(const Transfer& transfer) {
  Frame& top = frames().back();
  const bool is_to_stub = transfer.function->role == Role::kStub;
  if (!std::exchange(running_->jumped_to_stub, is_to_stub)) running_->jumped_at = transfer.link;
  if (is_to_stub) return;
  if (top.stub_return != 0) return call(transfer, std::exchange(top.stub_return, 0));
  // What a handler interrupted may be the first instruction of a function.
  const bool returns = top.function->role == Role::kPreempts ||
                       (top.kind == Frame::Kind::kHandler && top.return_address == transfer.to &&
                        frames().size() > 1);
  if (returns && transfer.kind == Kind::kIndirectJump) return take_return(transfer);
  const bool stays =
      transfer.kind == Kind::kJump ||
      (!switches(*top.function) && (transfer.at_entry || transfer.function == top.function));
  stays ? replace_top(transfer, transfer.at_entry) : land(transfer);
}

// False if it is a return thunk's, and so a return like any other.
bool Tracker::leave_thunk(const Transfer& transfer) {
  Frame& top = frames().back();
  const Thunk thunk = std::exchange(top.thunk, Thunk::kNone);
  // The same code serves GCC for a jump whose target it has pushed.
  const bool jumps = thunk == Thunk::kJumps || top.stub_return != 0 ||
                     (top.kind != Frame::Kind::kHandler && top.return_address != transfer.to &&
                      (transfer.at_entry || transfer.function->role == Role::kStub ||
                       (transfer.function == top.function && top.return_address != 0)));
  if (!jumps) return false;
  Transfer as_jump = transfer;
  as_jump.kind = Kind::kIndirectJump;
  jump(as_jump);
  return true;
}

void Tracker::take_return(const Transfer& transfer) {
  Frame& top = frames().back();
  if (top.thunk != Thunk::kNone && leave_thunk(transfer)) return;
  if (top.stub_return != 0 && std::exchange(top.stub_return, 0) == transfer.to) return;
  if (switches(*top.function)) return land(transfer);
  if (frames().size() == running_->stack.in_doubt && return_in_doubt(transfer)) return;
  const bool has_caller = frames().size() > 1;
  const bool restarts = top.function->role == Role::kPreempts && has_caller &&
                        frames().end()[-2].function == transfer.function &&
                        (!top.is_inherited || follows_notes_);
  if ((top.return_address == transfer.to && has_caller) || restarts) {
    pop(Edge::kCall);
    replace_top(transfer, false);
  } else if (top.kind == Frame::Kind::kHandler && top.function->role != Role::kPreempts) {
    const Frame exit{.function = transfer.function,
                     .return_address = top.return_address,
                     .kind = Frame::Kind::kHandlerExit,
                     .is_inherited = top.is_inherited};
    pop(Edge::kCall);
    push(exit, Edge::kCall);
  } else if (top.kind == Frame::Kind::kLocalCall && has_caller) {
    pop(Edge::kCall);
    transfer.at_entry ? replace_top(transfer, true) : jump(transfer);
  } else {
    const bool was_guessed = top.is_inherited && !is_unwinding();
    was_guessed || !has_caller ? return_from_inherited(transfer) : land(transfer);
  }
}

void Tracker::end_trace(const Transfer& transfer) {
  running_->resumes_at = transfer.link;
  running_->interrupted = transfer.is_interrupt();
  Frame& top = frames().back();
  if (transfer.link != 0) {
    begin_absence(transfer);
    const bool forks =
        top.function->role == Role::kForks || pass_.rules->forks.contains(top.function);
    if (forks && !transfer.is_interrupt()) note_fork(transfer.link);
    return;
  }
  // The branch led out of the code that an address filter lets through.
  if (std::exchange(top.thunk, Thunk::kNone) != Thunk::kNone || top.stub_return != 0) {
    running_->resumes_at = std::exchange(top.stub_return, 0);
    if (running_->resumes_at != 0) return;
  }
  running_->resumes_at = top.return_address;
  if (frames().size() > 1) return pop(Edge::kCall);
  drop_stack(*running_, Edge::kCall);
}

void Tracker::leave_kernel(const Transfer& transfer) {
  const auto entry = std::find_if(frames().rbegin(), frames().rend(), [](const Frame& frame) {
    return frame.kind == Frame::Kind::kKernelEntry;
  });
  if (entry == frames().rend()) {
    if (const size_t size = frames_after(transfer, true)) return pop_to(size);
    pop_to(1);
    return return_to({transfer.to, transfer.function});
  }
  const uint64_t expected = entry->return_address;
  const size_t size = frames().rend() - entry - 1;
  const Frame interrupted = size != 0 ? frames()[size - 1] : Frame();
  pop_to(size);
  // A call may have been on its way through the PLT or a thunk.
  if (transfer.to == expected && size != 0 && frames().size() == size) {
    frames().back().stub_return = interrupted.stub_return;
    frames().back().thunk = interrupted.thunk;
  }
  resume(transfer, expected);
}

// The thread comes back from the kernel, or from code that is not traced.
void Tracker::resume(const Transfer& transfer, uint64_t expected) {
  Tracked& thread = *running_;
  if (frames().back().kind == Frame::Kind::kHandlerExit && transfer.to != expected &&
      frames().size() > 1) {
    expected = frames().back().return_address;
    pop(Edge::kCall);
    thread.interrupted = true;
  }
  if (transfer.to == expected) return;
  const bool stays = transfer.function == frames().back().function;
  // Without times, the record of an exec has no place in the trace.
  if (timeless_ && frames().back().function->role == Role::kExecs && !thread.interrupted &&
      !stays) {
    drop_stack(thread, Edge::kCall);
    start_process(thread);
    return start_stack(transfer);
  }
  if (transfer.at_entry && !(stays && thread.interrupted)) {
    return push(
        {.function = transfer.function, .return_address = expected, .kind = Frame::Kind::kHandler},
        Edge::kCall);
  }
  // A system call may start again, and a fault may be skipped.
  if (stays || transfer.function->role == Role::kStub) return;
  if (const size_t size = frames_after(transfer, true)) return pop_to(size);
  thread.instructions == 0 ? drop_stack(thread, Edge::kCut)
                           : open_gap(thread, "Trace resumes elsewhere", true);
  start_stack(transfer);
}

bool Tracker::is_unwinding() {
  constexpr size_t kUnwinderFrames = 3;
  return std::any_of(frames().end() - std::min(frames().size(), kUnwinderFrames), frames().end(),
                     [](const Frame& frame) { return frame.function->role == Role::kUnwinds; });
}

// A return that is not to the caller, or an indirect jump into the middle of another function.
void Tracker::land(const Transfer& transfer) {
  const Function& from = *frames().back().function;
  const bool returns = transfer.kind == Kind::kReturn;
  if (from.role == Role::kResumesGoroutine && resume_kept(transfer)) return;
  // On Arm, every stack goes on in the middle of swapcontext. Its return tells which one it is.
  if (from.role == Role::kReplacesStack && transfer.function->role == Role::kSwitchesStack &&
      !transfer.at_entry) {
    const bool is_caller = frames().size() > 1 && frames().end()[-2].function == transfer.function;
    return is_caller ? pop(Edge::kCall) : replace_top(transfer, false);
  }
  if (switches(from)) {
    // setcontext may serve as a longjmp, and a function that we only saw switch need not always.
    const bool may_stay = from.role != Role::kSwitchesStack &&
                          from.role != Role::kResumesGoroutine && !transfer.at_entry &&
                          !has_suspended(transfer);
    const bool stays =
        may_stay && (frames_after(transfer, true) != 0 || find_parked(transfer, false) == kNoToken);
    if (!stays || !unwind(transfer)) switch_stack(transfer);
    return;
  }
  if (is_unwinding()) return land_from_unwinder(transfer);
  notice_switch_by_jump(transfer);
  if (frames_after(transfer, true) != 0 && unwind(transfer)) return;
  if ((returns && transfer.at_entry) || has_suspended(transfer) ||
      find_parked(transfer, true) != kNoToken) {
    switches_.insert(&from);
    return switch_stack(transfer);
  }
  if (unwind(transfer)) return;
  if (returns && frames().size() > 1) pop(Edge::kCall);
  replace_top(transfer, false);
}

// Coroutines can be made of setjmp and longjmp, too.
void Tracker::land_from_unwinder(const Transfer& transfer) {
  const size_t size = frames_after(transfer, true);
  const bool is_to_own_caller =
      size != 0 && size < frames().size() && frames()[size].function->role == Role::kUnwinds;
  if ((size == 0 || is_to_own_caller) && has_suspended(transfer)) return switch_stack(transfer);
  if (size == 0 && find_parked(transfer, true) != kNoToken) return switch_stack(transfer);
  if (!unwind(transfer)) unwind_past_known(transfer);
}

// The jump with which an unknown function starts a coroutine looks like a tail call, until the
// coroutine comes back to that function, or to its caller.
void Tracker::notice_switch_by_jump(const Transfer& transfer) {
  constexpr size_t kMostLearnt = 8;
  const Function* from = frames().back().function;
  for (auto frame = frames().rbegin() + 1; frame != frames().rend(); ++frame) {
    const Function* starter = frame->jumped_from;
    const bool comes_back = (starter == from && frame->return_address == transfer.to) ||
                            (starter == transfer.function && transfer.kind == Kind::kIndirectJump);
    if (frame->function == transfer.function && !comes_back) return;
    if (!comes_back) continue;
    switches_.insert({starter, from});
    if (pass_.noted == nullptr || pass_.rules->switches.size() >= kMostLearnt) return;
    pass_.rules->switches.insert({starter, from});
    throw StartAgain();
  }
}

// How many frames are left if the transfer lands in one of them; 0 if it does not. With recursion,
// the innermost frame of the function need not be the one that is meant.
size_t Tracker::frames_after(const Transfer& transfer, bool exactly) {
  const std::vector<Frame>& all = frames();
  for (size_t size = all.size(); size != 0; --size) {
    if (all[size - 1].function != transfer.function) continue;
    const uint64_t call_return = size < all.size() ? all[size].return_address : 0;
    if (!exactly || all[size - 1].jump_target == transfer.to || call_return == transfer.to ||
        (call_return != 0 &&
         functions_.landing_pad(running_->who.memory, call_return) == transfer.to)) {
      return size;
    }
  }
  return 0;
}

}  // namespace branchline::query::calls
