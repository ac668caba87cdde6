// What a transfer does to the running thread's stack, when it is not a plain call or return.

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/calls/tracker.h"

namespace branchline::analysis::calls {
namespace {

using Kind = Transfer::Kind;

constexpr size_t kMostSuspended = 4096;  // in one process
constexpr size_t kSwitchReach = 32;      // frames from the top in which a stack may be resumed
constexpr size_t kMostReturns = 64;

// How many frames are left if the transfer lands in the innermost one of its function that suits.
// 0 if none does.
template <typename Suits>
size_t find_frame(const std::vector<Frame>& frames, const Transfer& transfer, size_t reach,
                  Suits suits) {
  for (size_t size = frames.size(); size != 0 && frames.size() - size < reach; --size) {
    const uint64_t call_return = size < frames.size() ? frames[size].return_address : 0;
    if (frames[size - 1].function == transfer.function && suits(frames[size - 1], call_return)) {
      return size;
    }
  }
  return 0;
}

// A suspended stack that a switch may have resumed.
struct Candidate {
  size_t size = 0;  // the frames that would be left
  bool exact = false;
  size_t agreements = 0;  // with the returns that come next

  Candidate() = default;
  Candidate(const std::vector<Frame>& frames, const Transfer& transfer, bool exactly,
            const std::vector<uint64_t>& returns) {
    size =
        find_frame(frames, transfer, kSwitchReach, [&](const Frame& frame, uint64_t call_return) {
          return call_return == transfer.to || frame.jump_target == transfer.to;
        });
    exact = size != 0;
    if (!exact && !exactly && !transfer.at_entry) {
      size =
          find_frame(frames, transfer, kSwitchReach, [](const Frame&, uint64_t) { return true; });
    }
    while (agreements < std::min(size, returns.size()) &&
           frames[size - 1 - agreements].return_address == returns[agreements]) {
      ++agreements;
    }
  }

  auto rank() const { return std::tuple(size != 0, agreements, exact); }
};

}  // namespace

void Tracker::take_unusual(const Transfer& transfer) {
  Tracked& thread = *running_;
  if (transfer.to != 0) thread.address = transfer.to;
  if (transfer.kind == Kind::kProgress) return;
  if (frames().empty()) {
    if (transfer.kind == Kind::kEnd || transfer.kind == Kind::kOrigin) return;
    return start_stack(transfer, Stack::Base::kUnknown);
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

void Tracker::start_stack(const Transfer& transfer, Stack::Base base) {
  Tracked& thread = *running_;
  end_pause(thread);
  thread.stack = {.id = ++stacks_,
                  .base = base,
                  .follows_gap = std::exchange(thread.lost_stack, false),
                  .first_thread = thread.index,
                  .first_instruction = thread.instructions};
  uint64_t return_address = 0;
  const auto below = known_.find({thread.index, thread.instructions});
  if (below != known_.end() && base == Stack::Base::kUnknown) {
    for (const Frame& frame : std::views::reverse(below->second)) {
      push({frame.function, std::exchange(return_address, frame.return_address)}, Edge::kCut);
    }
  }
  const bool is_call = transfer.at_entry && transfer.kind != Kind::kInside;
  push({transfer.function, return_address}, is_call ? Edge::kCall : Edge::kCut);
}

void Tracker::call(const Transfer& transfer, uint64_t return_address) {
  if (transfer.function->role == Role::kStub) {
    frames().back().stub_return = return_address;
    return;
  }
  const bool local = !transfer.at_entry && transfer.function == frames().back().function;
  push({.function = transfer.function,
        .return_address = return_address,
        .kind = local ? Frame::Kind::kLocalCall : Frame::Kind::kCall},
       Edge::kCall);
  note_role(*transfer.function);
}

void Tracker::note_role(const Function& function) {
  if (function.role == Role::kSetsJump && frames().size() > 1) {
    frames().end()[-2].jump_target = frames().back().return_address;
  } else if (function.role == Role::kParksGoroutine) {
    // Another thread may resume the goroutine while this one is still in the scheduler.
    suspend();
    start_stack({.function = &function}, Stack::Base::kTransient);
  }
}

void Tracker::replace_top(const Transfer& transfer, bool is_call) {
  const Frame old = frames().back();
  if (old.function == transfer.function || transfer.function->role == Role::kStub) return;
  pop(Edge::kTailCall);
  push({.function = transfer.function,
        .return_address = old.return_address,
        .jump_target = old.jump_target,
        .kind = old.kind},
       is_call ? Edge::kTailCall : Edge::kCut);
  if (is_call) note_role(*transfer.function);
}

void Tracker::jump(const Transfer& transfer) {
  Frame& top = frames().back();
  if (transfer.function->role == Role::kStub) return;
  if (top.stub_return != 0) return call(transfer, std::exchange(top.stub_return, 0));
  // What a handler interrupted may be the first instruction of a function.
  if (top.kind == Frame::Kind::kHandler && top.return_address == transfer.to &&
      transfer.kind == Kind::kIndirectJump && frames().size() > 1) {
    return take_return(transfer);
  }
  const bool stays =
      transfer.kind == Kind::kJump ||
      (!switches(*top.function) && (transfer.at_entry || transfer.function == top.function));
  stays ? replace_top(transfer, transfer.at_entry) : land(transfer);
}

void Tracker::take_return(const Transfer& transfer) {
  Stack& stack = running_->stack;
  Frame& top = frames().back();
  if (switches(*top.function)) return land(transfer);
  if (top.return_address == transfer.to && frames().size() > 1) {
    pop(Edge::kCall);
    replace_top(transfer, false);
  } else if (top.kind == Frame::Kind::kHandler) {
    const uint64_t interrupted = top.return_address;
    pop(Edge::kCall);
    push({.function = transfer.function,
          .return_address = interrupted,
          .kind = Frame::Kind::kHandlerExit},
         Edge::kCall);
  } else if (top.kind == Frame::Kind::kLocalCall && frames().size() > 1) {
    pop(Edge::kCall);
    transfer.at_entry ? replace_top(transfer, true) : jump(transfer);
  } else if (frames().size() > 1) {
    land(transfer);
  } else if (stack.base == Stack::Base::kUnknown) {
    reveal(transfer);
  } else {
    // A coroutine has ended, and what it returns to will switch away for good.
    pop(Edge::kCall);
    push({transfer.function}, Edge::kCut);
    stack.base = Stack::Base::kTransient;
  }
}

void Tracker::end_trace(const Transfer& transfer) {
  running_->resumes_at = transfer.link;
  running_->interrupted = transfer.link == transfer.to;
  if (frames().back().function->role == Role::kForks) running_->at_fork = running_->stack;
  if (transfer.link != 0) return;
  // The branch led out of the code that an address filter lets through.
  Frame& top = frames().back();
  if (top.stub_return != 0) {
    running_->resumes_at = std::exchange(top.stub_return, 0);
    return;
  }
  running_->resumes_at = top.return_address;
  if (frames().size() == 1 && running_->selected) observer_.stop(*running_);
  pop(Edge::kCall);
}

void Tracker::leave_kernel(const Transfer& transfer) {
  const auto entry = std::find_if(frames().rbegin(), frames().rend(), [](const Frame& frame) {
    return frame.kind == Frame::Kind::kKernelEntry;
  });
  if (entry == frames().rend()) {
    if (!unwind(transfer, true)) reveal(transfer);
    return;
  }
  const uint64_t expected = entry->return_address;
  for (auto count = entry - frames().rbegin() + 1; count != 0; --count) pop(Edge::kCall);
  resume(transfer, expected);
}

// The thread comes back from the kernel, or from code that is not traced.
void Tracker::resume(const Transfer& transfer, uint64_t expected) {
  if (frames().back().kind == Frame::Kind::kHandlerExit && transfer.to != expected) {
    expected = frames().back().return_address;
    pop(Edge::kCall);
    running_->interrupted = true;
  }
  if (transfer.to == expected) return;
  const bool stays = transfer.function == frames().back().function;
  if (transfer.at_entry && !(stays && running_->interrupted)) {
    return push(
        {.function = transfer.function, .return_address = expected, .kind = Frame::Kind::kHandler},
        Edge::kCall);
  }
  // A system call may start again, and a fault may be skipped.
  if (stays || transfer.function->role == Role::kStub) return;
  if (unwind(transfer, true)) return;
  // A child that was made in another way than by fork() does not have its parent's stack.
  running_->instructions == 0 ? drop_stack(*running_, Edge::kCut)
                              : open_gap(*running_, "Trace resumes elsewhere", true);
  start_stack(transfer, Stack::Base::kUnknown);
}

// A return that is not to the caller, or an indirect jump into the middle of another function.
void Tracker::land(const Transfer& transfer) {
  const Function& from = *frames().back().function;
  const bool returns = transfer.kind == Kind::kReturn;
  if (switches(from)) {
    if (switch_stack(transfer, false) || (!transfer.at_entry && unwind(transfer, false))) return;
    suspend();
    return start_stack(transfer,
                       transfer.at_entry ? Stack::Base::kCoroutine : Stack::Base::kUnknown);
  }
  if (unwind(transfer, true)) return;
  constexpr size_t kUnwinderFrames = 3;
  const bool unwinds =
      std::any_of(frames().end() - std::min(frames().size(), kUnwinderFrames), frames().end(),
                  [](const Frame& frame) { return frame.function->role == Role::kUnwinds; });
  if (!unwinds && switch_stack(transfer, true)) {
    seen_switching_.insert(&from);
  } else if (!unwinds && returns && transfer.at_entry) {
    seen_switching_.insert(&from);
    suspend();
    start_stack(transfer, Stack::Base::kCoroutine);
  } else if (!unwind(transfer, false)) {
    if (unwinds || (returns && frames().size() == 1)) return reveal(transfer);
    if (returns) pop(Edge::kCall);
    replace_top(transfer, false);
  }
}

// With recursion, the innermost frame of the function need not be the one that is meant.
bool Tracker::unwind(const Transfer& transfer, bool exactly) {
  const auto is_meant = [&](const Frame& frame, uint64_t call_return) {
    return frame.jump_target == transfer.to || call_return == transfer.to ||
           (call_return != 0 &&
            functions_.landing_pad(running_->who.memory, call_return) == transfer.to);
  };
  size_t size = find_frame(frames(), transfer, frames().size(), is_meant);
  if (size == 0 && !exactly) {
    size = find_frame(frames(), transfer, frames().size(),
                      [](const Frame&, uint64_t) { return true; });
  }
  if (size == 0) return false;
  while (frames().size() > size) pop(Edge::kCall);
  frames().back().stub_return = 0;
  return true;
}

// The transfer lands below all known frames. A second pass will have that frame from the start.
void Tracker::reveal(const Transfer& transfer) {
  const Stack& stack = running_->stack;
  if (stack.base == Stack::Base::kUnknown) {
    revealed_[{stack.first_thread, stack.first_instruction}].push_back(
        {transfer.function, transfer.to});
  }
  while (!frames().empty()) pop(Edge::kCall);
  push({transfer.function}, Edge::kCut);
}

// Coroutines that yield through the same code differ only further down their stacks, so the
// returns that come next decide. Among equals, the one that has waited longest is taken.
bool Tracker::switch_stack(const Transfer& transfer, bool exactly) {
  Tracked& thread = *running_;
  std::list<Stack>& waiting = suspended_[thread.who.pid];
  if (waiting.empty()) return false;
  const std::vector<uint64_t> returns = coming_returns();
  Candidate best;
  auto chosen = waiting.end();
  for (auto stack = waiting.begin(); stack != waiting.end(); ++stack) {
    const Candidate candidate(stack->frames, transfer, exactly, returns);
    if (candidate.rank() <= best.rank()) continue;
    best = candidate;
    chosen = stack;
    if (best.exact && best.agreements == returns.size()) break;
  }
  if (best.size == 0 || Candidate(frames(), transfer, exactly, returns).rank() > best.rank()) {
    return false;
  }
  Stack resumed = std::move(*chosen);
  waiting.erase(chosen);
  suspend();
  thread.stack = std::move(resumed);
  // Observers do not see what becomes of it now, so what they remember of it must lapse.
  if (!thread.selected) thread.stack.id = ++stacks_;
  show(thread, Edge::kSwitch);
  while (frames().size() > best.size) pop(Edge::kCall);
  return true;
}

void Tracker::suspend() {
  Tracked& thread = *running_;
  const bool ends = thread.stack.base == Stack::Base::kTransient;
  hide(thread, ends ? Edge::kCall : Edge::kSwitch);
  if (ends) return;
  std::list<Stack>& waiting = suspended_[thread.who.pid];
  waiting.push_back(std::move(thread.stack));
  if (waiting.size() > kMostSuspended) waiting.pop_front();
}

// The targets of the running thread's next returns from frames that exist already.
std::vector<uint64_t> Tracker::coming_returns() const {
  std::vector<uint64_t> returns;
  std::vector<uint64_t> calls;
  auto notice = notices_.begin();
  bool ours = true;
  size_t branches = 0;
  for (const Transfer& next : std::span(pending_).subspan(next_)) {
    if (next.kind == Kind::kNotice) {
      if (notice->kind == Notice::Kind::kRun) ours = key_of(notice->context) == key_of(context_);
      if (notice++->kind == Notice::Kind::kGap && ours) break;
    }
    if (!next.is_branch()) continue;
    if (++branches == kLookahead || returns.size() == kMostReturns) break;
    if (!ours || next.kind == Kind::kEnd) continue;
    if (next.at_entry && (switches(*next.function) || next.function->role == Role::kParksGoroutine))
      break;
    if (next.kind == Kind::kCall) calls.push_back(next.link);
    if (next.kind != Kind::kReturn) continue;
    if (calls.empty()) {
      returns.push_back(next.to);
    } else if (calls.back() == next.to) {
      calls.pop_back();
    } else {
      break;
    }
  }
  return returns;
}

}  // namespace branchline::analysis::calls
