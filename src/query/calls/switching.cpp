// Coroutines and goroutines: suspending stacks, and finding the one that is resumed.

#include <algorithm>
#include <ranges>
#include <utility>

#include "query/calls/tracker.h"

namespace branchline::query::calls {
namespace {

using MatchKind = Pool::Match::Kind;

// How far to search for a stack that goes on at another place than where it was suspended.
constexpr size_t kNewestStacks = 64;
constexpr size_t kTopFrames = 32;

// The frames that are left when the stack is resumed, and where the last of them goes on.
std::pair<size_t, uint64_t> resume_point(const std::vector<Frame>& frames) {
  size_t size = frames.size();
  if (size > 1 && frames[size - 2].function->role == Role::kSwitchesStack) --size;
  const Role role = frames[size - 1].function->role;
  if (role != Role::kUnwinds && role != Role::kReplacesStack) {
    return {size - 1, frames[size - 1].return_address};
  }
  while (size != 0 && frames[size - 1].jump_target == 0) --size;
  return {size, size != 0 ? frames[size - 1].jump_target : 0};
}

}  // namespace

// In a second pass, the first has worked out which stack goes on.
bool Tracker::follow_noted_switch(const Transfer& transfer) {
  using Kind = Transfer::Kind;
  if (transfer.kind != Kind::kReturn && transfer.kind != Kind::kIndirectJump) return false;
  const Token token = known_turn(true);
  if (token == kNoToken) return false;
  Tracked& thread = *running_;
  const Turn& turn = pass_.known->turns[token];
  give_up_kept(thread);
  if (!frames().empty()) {
    const Function& from = *frames().back().function;
    if (!switches(from) && !is_unwinding() && frames().size() > 1) switches_.insert(&from);
  }
  const bool is_own = turn.before != kNoToken && turn.before == thread.course.turn;
  if (turn.before != kNoToken && !is_own && !process_of(thread).parked.contains(turn.before) &&
      !overtaken_.contains(turn.before)) {
    if (pass_.may_reorder) {
      has_held_a_thread_ = true;
      thread.awaits = turn.before;
      awaited_.emplace(turn.before, &thread);
      thread.held.push_front(transfer);
      thread.held.front().instructions = 0;
      ++held_branches_;
      return true;
    }
    overtaken_.insert(turn.before);
  }
  end_pause(thread);
  suspend();
  if (turn.kind == Turn::Kind::kCoroutine) {
    start_coroutine(transfer, token);
    return true;
  }
  go_on(take_stack(turn.before, pass_.known->chains[turn.found]), transfer);
  begin_turn(Turn::Kind::kResumed, chain_of(thread.stack, frames().size(), transfer.to), token);
  return true;
}

bool Tracker::has_suspended(const Transfer& transfer) {
  const Suspended& suspended = process_of(*running_).suspended;
  const Chain landing{{transfer.to, transfer.function}};
  return suspended.has(running_->index, landing) ||
         suspended.has_in_other_thread(running_->index, landing);
}

// The one stack that called getcontext or setjmp at the transfer's target, or that has a call which
// returns there. Unless `exactly`, also one that was suspended in the middle of that function.
Token Tracker::find_parked(const Transfer& transfer, bool exactly) {
  if (follows_notes_) return kNoToken;
  const auto fits = [&](const std::vector<Frame>& frames) {
    uint64_t call_return = 0;
    for (const Frame& frame : frames | std::views::reverse | std::views::take(kTopFrames)) {
      if (frame.function == transfer.function &&
          (frame.jump_target == transfer.to || call_return == transfer.to)) {
        return true;
      }
      call_return = frame.return_address;
    }
    return !exactly && frames.back().function == transfer.function;
  };
  Token found = kNoToken;
  for (const auto& [token, parked] :
       process_of(*running_).parked | std::views::reverse | std::views::take(kNewestStacks)) {
    if (fits(parked.stack.frames) && std::exchange(found, token) != kNoToken) return kNoToken;
  }
  return found;
}

void Tracker::switch_stack(const Transfer& transfer) {
  Tracked& thread = *running_;
  Process& process = process_of(thread);
  const bool is_go = frames().back().function->role == Role::kResumesGoroutine;
  if (is_go) {
    process.moves_stacks = true;
    need_switches_noted();
  }
  give_up_kept(thread);
  if (transfer.at_entry) {
    suspend();
    return start_coroutine(transfer, kNoToken);
  }
  const Chain landing{{transfer.to, transfer.function}};
  // A stack seldom switches to itself, so it is a candidate only if there is no other.
  std::optional<Pool::Match> match;
  if (!thread.course.is_unsettled && has_suspended(transfer)) match = look_up(landing);
  suspend();
  const bool is_found = match || is_go || has_suspended(transfer);
  const Token told =
      is_found || process.may_have_unseen_stacks() ? kNoToken : find_parked(transfer, false);
  if (told != kNoToken) {
    const Parked& parked = process.parked.at(told);
    process.suspended.remove(parked.thread, parked.chain, told);
    match = {MatchKind::kOne, parked.chain, told};
  }
  if (!match) match = look_up(landing);
  go_on(take_stack(match->token, match->chain), transfer);
  begin_turn(Turn::Kind::kResumed, chain_of(thread.stack, frames().size(), transfer.to));
  thread.course.before = told;
  thread.course.is_unsettled = match->kind != MatchKind::kOne;
}

void Tracker::start_coroutine(const Transfer& transfer, Token known) {
  begin_turn(Turn::Kind::kCoroutine, {{transfer.to, transfer.function}, kRoot}, known);
  running_->stack = {.id = ++stacks_, .base = Stack::Base::kCoroutine};
  push({transfer.function}, Edge::kCall);
}

// Takes the stack if the returns so far leave no choice.
Pool::Match Tracker::look_up(Chain returns) {
  constexpr size_t kMostMoving = 8;
  const Tracked& thread = *running_;
  Process& process = process_of(thread);
  Suspended& suspended = process.suspended;
  suspended.shared().allow_for_restart(returns);
  if (!process.moves_stacks && !suspended.has(thread.index, returns) &&
      (suspended.has_in_other_thread(thread.index, returns) ||
       (timeless_ && suspended.threads() > 1))) {
    if (pass_.noted != nullptr && pass_.rules->moving.size() < kMostMoving) {
      pass_.rules->moving.insert(process.index);
      pass_.rules->notes_switches = true;
      throw StartAgain();
    }
    process.moves_stacks = true;
    suspended.share_all(lost_);
  }
  Pool& pool = suspended.pool_for(thread.index, returns, lost_);
  const bool may_be_unseen = process.may_have_unseen_stacks() && !is_main_stack(returns);
  Pool::Match match =
      may_be_unseen ? Pool::Match{MatchKind::kSeveral, returns} : pool.find(returns);
  if (match.kind == MatchKind::kOne) {
    pool.take(returns, lost_);
  } else {
    need_switches_noted();
  }
  forget_lost(process);
  return match;
}

// The stack as it was suspended, or else what is known of its frames.
Stack Tracker::take_stack(Token token, const Chain& chain) {
  Tracked& thread = *running_;
  Process& process = process_of(thread);
  auto entry = process.parked.extract(token);
  if (entry.empty() || entry.mapped().chain.size() < depth_of(chain)) {
    Stack stack = stack_of(chain);
    stack.callers_unknown = !has_root(chain);
    if (entry.empty()) return stack;
    const Stack& shallower = entry.mapped().stack;
    stack.callers_unknown = stack.callers_unknown && shallower.callers_unknown;
    observer_.abandon(shallower.id);
    return stack;
  }
  Parked& parked = entry.mapped();
  // In a gap it may have run, and come back to the same place in other calls.
  if (parked.gaps != process.gaps) observer_.abandon(std::exchange(parked.stack.id, ++stacks_));
  if (timeless_ && parked.time > thread.now) {
    thread.time_waited += parked.time - std::exchange(thread.now, parked.time);
  }
  return std::move(parked.stack);
}

void Tracker::go_on(Stack stack, const Transfer& transfer) {
  Tracked& thread = *running_;
  thread.stack = std::move(stack);
  // Observers do not see what becomes of it now, so what they remember of it must lapse.
  if (!thread.selected) thread.stack.id = ++stacks_;
  if (thread.selected && thread.stack.callers_unknown) ++unknown_stacks_;
  show(thread, Edge::kSwitch);
  size_t size = frames_after(transfer, true);
  if (size == 0) size = frames_after(transfer, false);
  if (size != 0) pop_to(size);
  for (Frame& frame : frames()) frame.is_inherited = true;
}

void Tracker::suspend() {
  Tracked& thread = *running_;
  if (frames().empty()) return;
  const Role role = frames().back().function->role;
  const bool ends = thread.stack.base == Stack::Base::kTransient ||
                    (role == Role::kReplacesStack && resume_point(frames()).first == 0);
  hide(thread, ends ? Edge::kCall : Edge::kSwitch);
  if (ends || role == Role::kResumesGoroutine) {
    end_turn(thread, thread.course, thread.stack, {});
  } else {
    park(thread, std::move(thread.stack), thread.course);
  }
  thread.stack = {};
}

void Tracker::park(Tracked& thread, Stack stack, Course& course) {
  Process& process = process_of(thread);
  process.has_parked = true;
  const auto [size, address] = resume_point(stack.frames);
  Chain chain = size != 0 ? chain_of(stack, size, address)
                          : chain_of(stack, stack.frames.size(), kUnknownFrames);
  const Token token = end_turn(thread, course, stack, chain);
  if (follows_notes_) {
    const Turn::Fate fate =
        token == kNoToken ? Turn::Fate::kConfused : pass_.known->turns[token].fate;
    if (fate == Turn::Fate::kNone) return;
    if (fate == Turn::Fate::kConfused || overtaken_.erase(token) != 0) {
      return observer_.abandon(stack.id);
    }
    if (const auto waiter = awaited_.extract(token)) ready_.push_back(waiter.mapped());
  } else {
    const bool is_shared = process.moves_stacks && !stack.is_threads_own;
    (is_shared ? process.suspended.shared() : process.suspended.own(thread.index))
        .add(chain, token, lost_);
  }
  process.parked[token] = {std::move(stack), std::move(chain), thread.index, thread.now,
                           process.gaps};
  forget_lost(process);
}

void Tracker::forget_lost(Process& process) {
  for (const Token token : lost_) {
    if (const auto entry = process.parked.extract(token))
      observer_.abandon(entry.mapped().stack.id);
  }
  lost_.clear();
}

void Tracker::park_goroutine(const Function& function) {
  Tracked& thread = *running_;
  process_of(thread).moves_stacks = true;
  need_switches_noted();
  give_up_kept(thread);
  if (thread.stack.base == Stack::Base::kTransient) {
    suspend();
  } else {
    hide(thread, Edge::kSwitch);
    thread.stack.is_threads_own = false;
    thread.kept = std::make_unique<Kept>(std::move(thread.stack), std::exchange(thread.course, {}));
  }
  thread.stack = {.id = ++stacks_, .base = Stack::Base::kTransient};
  push({&function}, Edge::kCut);
}

void Tracker::give_up_kept(Tracked& thread) {
  if (const auto kept = std::exchange(thread.kept, nullptr)) {
    park(thread, std::move(kept->stack), kept->course);
  }
}

// The goroutine goes on with a larger stack, or where it has recovered from a panic.
bool Tracker::resume_kept(const Transfer& transfer) {
  Tracked& thread = *running_;
  if (!thread.kept || frames().size() < 2 ||
      frames().end()[-2].function->role != Role::kKeepsGoroutine) {
    return false;
  }
  suspend();
  const auto kept = std::exchange(thread.kept, nullptr);
  thread.stack = std::move(kept->stack);
  thread.course = std::move(kept->course);
  if (!thread.selected) thread.stack.id = ++stacks_;
  show(thread, Edge::kSwitch);
  if (frames().size() > 1 && frames().back().return_address == transfer.to) {
    pop(Edge::kCall);
  } else if (!unwind(transfer)) {
    unwind_past_known(transfer);
  }
  return true;
}

}  // namespace branchline::query::calls
