#include "query/call_list.h"

#include <algorithm>
#include <utility>

#include "symbols/name_pattern.h"

namespace branchline::query {
namespace {

// Whether one function of a group only hands its call over to another.
bool hands_over(const calls::Function& from, const calls::Function& to, bool is_tail_call) {
  if (&from == &to) return false;
  // One tier of a JIT compiler jumps to the next.
  if (to.symbol != nullptr && to.symbol->kind == symbols::SymbolTable::Kind::kGenerated) {
    return is_tail_call;
  }
  return symbols::carries_on(from.identity.linkage_name, to.identity.linkage_name);
}

}  // namespace

CallList::CallList(calls::Functions& functions, Choose choose, Report report)
    : choose_(std::move(choose)),
      report_(std::move(report)),
      unknown_(functions.named("[unknown]", calls::Role::kPlain)) {}

inline uint32_t CallList::group_of(const calls::Function& function) {
  if (!choose_) return function.index;
  if (function.index >= groups_.size()) groups_.resize(function.index + 1, kUnseen);
  uint32_t& group = groups_[function.index];
  if (group == kUnseen) [[unlikely]] {
    group = choose_(function).value_or(kUnwanted);
    if (group != kUnwanted) function.single_out();
  }
  return group;
}

bool CallList::looks_for(const calls::Function& function) {
  return group_of(function) != kUnwanted;
}

bool CallList::is_between_calls() const {
  return std::ranges::all_of(stacks_, [](const auto& entry) { return entry.second.open.empty(); });
}

inline CallList::Stack& CallList::stack_of(const calls::Thread& thread) {
  // A thread may have a gap before it has a stack.
  const uint64_t key = thread.stack.id != 0 ? thread.stack.id : ~uint64_t{thread.index};
  if (current_ == stacks_.end() || current_->first != key) [[unlikely]] {
    if (current_ != stacks_.end() && current_->second.open.empty()) stacks_.erase(current_);
    current_ = stacks_.try_emplace(key).first;
  }
  return current_->second;
}

// From the thread's own stack, since a search is not told of the frames that it leaps into.
const calls::Function* CallList::caller_in(const calls::Thread& thread) const {
  if (thread.depth == 0) return nullptr;
  const calls::Stack& stack = thread.stack;
  if (stack.callers_unknown && thread.depth == 1) return &unknown_;
  const size_t index = stack.veil.index_at(thread.depth - (stack.callers_unknown ? 2 : 1));
  return index < stack.frames.size() && !stack.veil.starts_at(index) ? stack.frames[index].function
                                                                     : &unknown_;
}

inline void CallList::spend(Stack& stack, uint64_t time, uint64_t instructions) {
  Open& last = stack.open.back();
  if (last.call.depth + 1 != stack.depth || last.is_replaced) return;
  last.call.self_time += time;
  last.call.self_instructions += instructions;
}

inline void CallList::catch_up(Stack& stack, const calls::Thread& thread) {
  // A coroutine may go on in a thread whose clock is a little behind.
  const uint64_t now = stack.open.empty() ? thread.now : std::max(thread.now, stack.time);
  if (!stack.open.empty() && !stack.suspended_by) {
    const uint64_t instructions = thread.instructions - stack.thread_instructions;
    stack.instructions += instructions;
    spend(stack, now - stack.time, instructions);
  }
  stack.suspended_by.reset();
  stack.time = now;
  stack.thread_instructions = thread.instructions;
}

// For a frame that takes another's place. An earlier call of its group there either goes on or
// ends, since functions that tail-call each other in a circle would otherwise pile up.
bool CallList::goes_on_by_jump(Stack& stack, const calls::Thread& thread,
                               const calls::Function& function, calls::Edge edge) {
  std::vector<Open>& open = stack.open;
  const uint32_t group = group_of(function);
  const auto earlier = std::find_if(open.rbegin(), open.rend(), [&](const Open& one) {
    return one.call.depth != thread.depth || one.group == group;
  });
  if (earlier == open.rend() || earlier->call.depth != thread.depth) return false;
  std::rotate(earlier.base() - 1, earlier.base(), open.end());
  if (edge == calls::Edge::kCut || hands_over(*open.back().call.function, function, true)) {
    open.back().is_replaced = false;
    return true;
  }
  close_last(stack, thread.who, true);
  return false;
}

void CallList::enter(const calls::Thread& thread, const calls::Function& function,
                     calls::Edge edge) {
  using calls::Edge;
  Stack& stack = stack_of(thread);
  catch_up(stack, thread);
  stack.depth = thread.depth + 1;
  const bool replaces = std::exchange(stack.in_tail_call, false);
  const uint32_t group = group_of(function);
  if (group == kUnwanted || (replaces && goes_on_by_jump(stack, thread, function, edge))) return;
  const Open* below = stack.open.empty() ? nullptr : &stack.open.back();
  if (edge == Edge::kSwitch && below != nullptr && below->call.depth >= thread.depth) return;

  const std::vector<calls::Frame>& frames = thread.stack.frames;
  const bool is_local = edge == Edge::kCall && function.is_code() && !frames.empty() &&
                        frames.back().kind == calls::Frame::Kind::kLocalCall;
  const bool is_part = edge == Edge::kCall && below != nullptr && below->group == group &&
                       below->call.depth + 1 == thread.depth && !below->is_replaced &&
                       (is_local || hands_over(*below->call.function, function, false));
  const bool has_start =
      !function.is_code() || edge == Edge::kTailCall || (edge == Edge::kCall && !is_local);
  stack.open.push_back({{.function = &function,
                         .caller = caller_in(thread),
                         .depth = thread.depth,
                         .is_complete = has_start,
                         .start = stack.time,
                         .instructions = stack.instructions},
                        group,
                        is_part});
}

void CallList::leave(const calls::Thread& thread, calls::Edge edge) {
  using calls::Edge;
  Stack& stack = stack_of(thread);
  catch_up(stack, thread);
  stack.depth = thread.depth;
  stack.in_tail_call = edge == Edge::kTailCall;
  if (edge == Edge::kSwitch) {
    stack.suspended_by = thread.who;
    return;
  }
  while (!stack.open.empty() && stack.open.back().call.depth >= thread.depth) {
    if (stack.in_tail_call && !stack.open.back().is_part) {
      stack.open.back().is_replaced = true;
      return;
    }
    close_last(stack, thread.who, edge == Edge::kCall);
  }
}

bool CallList::take_sums(const calls::Thread& thread, const calls::CallSums& sums) {
  for (const calls::CallSums::Node& node : sums.nodes.subspan(1)) {
    if (group_of(*node.function) != kUnwanted) return false;
  }
  Stack& stack = stack_of(thread);
  if (stack.open.empty()) return true;
  if (stack.time > thread.now) return false;
  catch_up(stack, thread);
  spend(stack, sums.nodes[0].time, sums.nodes[0].instructions);
  stack.time += sums.time;
  stack.instructions += sums.instructions;
  stack.thread_instructions += sums.instructions;
  return true;
}

void CallList::close_last(Stack& stack, const history::Thread& who, bool has_returned) {
  Call& call = stack.open.back().call;
  if (stack.open.back().is_part) {
    Call& whole = stack.open.end()[-2].call;
    whole.self_time += call.self_time;
    whole.self_instructions += call.self_instructions;
  } else {
    call.is_complete = call.is_complete && has_returned;
    call.end = stack.time;
    call.instructions = stack.instructions - call.instructions;
    report_(call, who);
  }
  stack.open.pop_back();
}

void CallList::abandon(uint64_t stack) {
  const auto entry = stacks_.find(stack);
  if (entry == stacks_.end()) return;
  const history::Thread who = entry->second.suspended_by.value_or(history::Thread());
  while (!entry->second.open.empty()) close_last(entry->second, who, false);
  if (entry == current_) current_ = stacks_.end();
  stacks_.erase(entry);
}

void CallList::finish() {
  while (!stacks_.empty()) abandon(stacks_.begin()->first);
}

}  // namespace branchline::query
