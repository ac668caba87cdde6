// The frames from before a stack's turn, which only returns can reveal or confirm.

#include <algorithm>
#include <utility>

#include "query/calls/tracker.h"

namespace branchline::query::calls {
namespace {

size_t inherited_frames(const Stack& stack) {
  return std::ranges::partition_point(stack.frames, &Frame::is_inherited) - stack.frames.begin();
}

}  // namespace

Stack Tracker::stack_of(std::span<const Link> chain) {
  Stack stack{.id = ++stacks_,
              .base = has_root(chain) ? Stack::Base::kCoroutine : Stack::Base::kUnknown};
  uint64_t return_address = 0;
  for (size_t at = depth_of(chain); at-- != 0;) {
    const auto [address, function] = chain[at];
    stack.frames.push_back({.function = function,
                            .return_address = std::exchange(return_address, address),
                            .is_inherited = true});
    if (!pass_.inlined || at == 0 || address == kUnknownFrames) continue;
    const auto [entry, is_new] = inlined_at_.try_emplace({function, address});
    if (is_new) {
      // What was interrupted has not run yet, but a call has.
      const uint64_t within = address - (chain[at - 1].function->role == Role::kPreempts ? 0 : 1);
      entry->second = functions_.origin_at(running_->who.memory, within, true, false).inlined;
    }
    stack.frames.back().inlined = entry->second;
  }
  return stack;
}

// Of the first `size` frames, of which the last goes on at `address`.
Chain Tracker::chain_of(const Stack& stack, size_t size, uint64_t address) {
  Chain chain;
  chain.reserve(size + 1);
  while (size-- != 0) {
    const Frame& frame = stack.frames[size];
    chain.push_back({std::exchange(address, frame.return_address), frame.function});
  }
  if (stack.base != Stack::Base::kUnknown) chain.push_back(kRoot);
  return chain;
}

// The running thread's first turn from here on that the first pass saw. Null if there is none.
const Token* Tracker::next_known_turn() {
  Tracked& thread = *running_;
  if (pass_.known == nullptr) return nullptr;
  const auto own = pass_.known->turns_of.find(thread.key);
  if (own == pass_.known->turns_of.end()) return nullptr;
  for (const std::vector<Token>& tokens = own->second; thread.next_turn < tokens.size();
       ++thread.next_turn) {
    const Token& token = tokens[thread.next_turn];
    if (pass_.known->turns[token].instructions >= thread.instructions) return &token;
  }
  return nullptr;
}

// The turn that the first pass saw begin here, if any.
Token Tracker::known_turn(bool is_switch) {
  const Token* const token = next_known_turn();
  if (token == nullptr) return kNoToken;
  const Turn& turn = pass_.known->turns[*token];
  const bool fits = turn.instructions == running_->instructions &&
                    (turn.kind != Turn::Kind::kFirstSight) == is_switch;
  return fits ? *token : kNoToken;
}

void Tracker::begin_turn(Turn::Kind kind, Chain chain, Token known) {
  Tracked& thread = *running_;
  if (known != kNoToken) ++thread.next_turn;
  thread.course = {.kind = kind,
                   .chain = std::move(chain),
                   .instructions = thread.instructions,
                   .start = thread.now,
                   .turn = known};
}

void Tracker::start_stack(const Transfer& transfer) {
  Tracked& thread = *running_;
  end_pause(thread);
  const bool is_call = transfer.at_entry && transfer.kind != Transfer::Kind::kInside;
  if (is_call && thread.instructions == 0) process_of(thread).saw_start = true;

  const Token known = known_turn(false);
  Chain chain = std::exchange(thread.starts_with, {});
  if (known != kNoToken) chain = pass_.known->chains[pass_.known->turns[known].found];
  if (chain.empty() || chain[0].function != transfer.function) {
    chain = {{transfer.to, transfer.function}};
  }
  thread.stack = stack_of(chain);
  thread.stack.follows_gap = std::exchange(thread.lost_stack, false);
  thread.stack.is_threads_own = !process_of(thread).lacks_trace();
  begin_turn(Turn::Kind::kFirstSight, std::move(chain), known);

  const Frame top = frames().back();
  frames().pop_back();
  show(thread, Edge::kCut);
  push(top, is_call ? Edge::kCall : Edge::kCut);
}

Token Tracker::note_turn(Tracked& thread, Course& course) {
  if (course.turn != kNoToken) return course.turn;
  const Process& process = process_of(thread);
  course.turn = pass_.noted->turns.size();
  pass_.noted->turns.push_back({.instructions = course.instructions,
                                .start = course.start,
                                .thread = thread.index,
                                .process = process.index,
                                .kind = course.kind,
                                .after_loss = process.may_have_unseen_stacks()});
  pass_.noted->turns_of[thread.key].push_back(course.turn);
  return course.turn;
}

void Tracker::need_switches_noted() {
  if (pass_.noted == nullptr || std::exchange(pass_.rules->notes_switches, true)) return;
  throw StartAgain();
}

// No more returns will tell which stack this was.
void Tracker::settle(Tracked& thread, Course& course, size_t inherited) {
  if (course.chain.empty() || course.lost_bottom) return;
  const bool was_looked_up = course.kind == Turn::Kind::kResumed && course.before == kNoToken;
  std::span<const Link> returns = course.chain;
  if (was_looked_up && inherited != 0) returns = returns.first(depth_of(returns) - inherited + 1);
  if (std::exchange(course.is_unsettled, false)) {
    Process& process = process_of(thread);
    const Chain chain(returns.begin(), returns.end());
    Pool& pool = process.suspended.pool_for(thread.index, chain, lost_);
    const bool may_be_unseen = process.may_have_unseen_stacks() && !is_main_stack(chain);
    const Pool::Match match = pool.take(chain, lost_, may_be_unseen);
    if (match.token != kNoToken) lost_.push_back(match.token);
    forget_lost(process);
  }
  if (pass_.noted == nullptr) return;
  // With an address filter, trace starts afresh all the time, and mostly reveals nothing.
  const bool is_news = course.kind == Turn::Kind::kFirstSight &&
                       (returns.size() > 1 || !pass_.noted->turns_of.contains(thread.key));
  const bool is_switch = course.kind != Turn::Kind::kFirstSight && pass_.rules->notes_switches;
  if (!is_news && !is_switch && course.turn == kNoToken) return;
  Turn& turn = pass_.noted->turns[note_turn(thread, course)];
  turn.found = pass_.noted->chains.add(returns);
  turn.before = course.before;
  turn.end = thread.now;
}

// `left` is empty unless the stack is suspended. Returns the token for it.
Token Tracker::end_turn(Tracked& thread, Course& course, const Stack& stack, const Chain& left) {
  const bool notes = pass_.noted != nullptr && pass_.rules->notes_switches && !left.empty();
  size_t inherited = inherited_frames(stack);
  if (!left.empty()) inherited = std::min(inherited, depth_of(left));
  if (notes) note_turn(thread, course);
  settle(thread, course, inherited);
  if (notes) {
    const bool is_partial = course.kind == Turn::Kind::kResumed && course.before == kNoToken &&
                            !course.lost_bottom && inherited != 0;
    Turn& turn = pass_.noted->turns[course.turn];
    turn.left = pass_.noted->chains.add(
        std::span(left).first(is_partial ? depth_of(left) - inherited + 1 : left.size()));
    turn.end = thread.now;
    turn.lost_bottom = course.lost_bottom;
    turn.stays_with_thread = stack.is_threads_own || !process_of(thread).moves_stacks;
  }
  const Token token = notes || follows_notes_ ? course.turn : tokens_++ % kNoToken;
  course = {};
  return token;
}

// A frame from before the turn returns, and not to where it was thought to.
void Tracker::return_from_inherited(const Transfer& transfer) {
  Tracked& thread = *running_;
  Course& course = thread.course;
  const Link caller{transfer.to, transfer.function};
  if (frames().size() > 1) {
    const bool may_switch = course.kind != Turn::Kind::kResumed || transfer.at_entry;
    return may_switch ? land(transfer) : return_to(caller);
  }
  if (is_unwinding()) return land(transfer);
  if (thread.stack.base == Stack::Base::kUnknown) {
    const auto fits = [&](const Link& link) {
      Chain chain = course.chain;
      chain.push_back(link);
      return process_of(thread).suspended.has(thread.index, chain);
    };
    const bool ends = transfer.function->role == Role::kEndsCoroutine ||
                      coroutine_ends_.contains(transfer.to) ||
                      (course.is_unsettled && fits(kRoot) && !fits(caller));
    if (!ends) return return_to(caller);
    if (!course.lost_bottom) course.chain.push_back(kRoot);
  } else if (has_suspended(transfer)) {
    return switch_stack(transfer);  // it was called on top of that stack, as by ontop_fcontext
  } else if (thread.stack.base == Stack::Base::kCoroutine) {
    coroutine_ends_.insert(transfer.to);
  }
  // A coroutine has ended, and what it returns to will switch away for good.
  pop(Edge::kCall);
  hide(thread, Edge::kCall);
  thread.stack.base = Stack::Base::kTransient;
  thread.stack.callers_unknown = false;
  push({transfer.function}, Edge::kCut);
}

// The top frame is from before the turn, and its caller turns out to be this. A second pass will
// have that from the start.
void Tracker::return_to(const Link& caller) {
  Tracked& thread = *running_;
  Course& course = thread.course;
  const bool is_resumed = course.kind == Turn::Kind::kResumed;
  if (is_resumed) need_switches_noted();
  if (pass_.noted != nullptr) pass_.noted->tells_more = true;
  const bool contradicts = frames().size() > 1;
  if (course.chain.empty() || course.lost_bottom || !(contradicts || course.is_unsettled)) {
    if (!course.chain.empty() && !course.lost_bottom && !has_root(course.chain)) {
      course.chain.push_back(caller);
    }
    while (!frames().empty()) pop(Edge::kCall);
    return push({.function = caller.function, .is_inherited = true}, Edge::kCut);
  }

  Process& process = process_of(thread);
  if (!course.is_unsettled && !follows_notes_) {
    Suspended& suspended = process.suspended;
    (process.moves_stacks ? suspended.shared() : suspended.own(thread.index))
        .add(course.chain, kNoToken, lost_);
  }
  const size_t left_behind = depth_of(course.chain) - frames().size() + 1;
  course.chain.resize(left_behind);
  course.chain.push_back(caller);
  course.before = kNoToken;
  Pool::Match match = look_up(course.chain);
  course.is_unsettled = match.kind != Pool::Match::Kind::kOne;
  const Stack taken = take_stack(match.token, match.chain);
  observer_.abandon(taken.id);
  course.chain = std::move(match.chain);

  pop(Edge::kCall);
  hide(thread, Edge::kCut);
  thread.stack = stack_of(std::span(course.chain).subspan(left_behind));
  thread.stack.callers_unknown = taken.callers_unknown;
  thread.stack.is_threads_own = taken.is_threads_own;
  show(thread, Edge::kSwitch);
}

// An exception or a longjmp lands below all known frames, and may have passed others.
void Tracker::unwind_past_known(const Transfer& transfer) {
  Tracked& thread = *running_;
  Course& course = thread.course;
  if (course.kind == Turn::Kind::kFirstSight && !course.chain.empty() && !course.lost_bottom &&
      !has_root(course.chain)) {
    course.chain.push_back({kUnknownFrames, &unknown_});
  } else {
    settle(thread, course, inherited_frames(thread.stack));
    course.lost_bottom = true;
    thread.stack.base = Stack::Base::kUnknown;
  }
  pop_to(1);
  return_to({transfer.to, transfer.function});
}

void Tracker::note_fork(uint64_t address) {
  Tracked& thread = *running_;
  Course& course = thread.course;
  thread.at_fork = chain_of(thread.stack, frames().size(), address);
  // The parent's later returns tell the child nothing.
  if (const Doubt& doubt = thread.stack.doubt; doubt.outermost() < doubt.frame()) {
    const auto after = [&](size_t frame) {
      return thread.at_fork.begin() + (frames().size() - frame + 1);
    };
    *after(doubt.frame()) = {kUnknownFrames, &unknown_};
    thread.at_fork.erase(after(doubt.frame()) + 1, after(doubt.outermost()));
  }
  if (pass_.noted == nullptr) return;
  const bool may_grow =
      course.kind == Turn::Kind::kFirstSight && !course.chain.empty() && !course.lost_bottom;
  pass_.noted->forks[thread.key].push_back({may_grow ? note_turn(thread, course) : kNoToken,
                                            static_cast<uint32_t>(course.chain.size()),
                                            pass_.noted->chains.add(thread.at_fork)});
}

}  // namespace branchline::query::calls
