#include "query/latency/latency.h"

#include <algorithm>
#include <utility>

#include "symbols/name_pattern.h"

namespace branchline::query::latency {

using namespace calls;

Latency::Latency(Functions& functions, Targets& targets, size_t slowest, Watcher watcher)
    : targets_(targets),
      most_slowest_(slowest),
      watcher_(std::move(watcher)),
      suspended_(functions.named("[suspended]", Function::Role::kOffCpu)) {}

inline uint32_t& Latency::entry_for(const Function& function) {
  if (function.index >= targets_by_function_.size()) [[unlikely]]
    targets_by_function_.resize(function.index + 1, kUnseen);
  uint32_t& target = targets_by_function_[function.index];
  if (target == kUnseen) [[unlikely]] {
    target = targets_.match(function) != Targets::Match::kNone ? kNotEntered : kNoTarget;
    if (target != kNoTarget) function.single_out();
  }
  return target;
}

inline uint32_t Latency::target_of(const Function& function) {
  uint32_t& target = entry_for(function);
  if (target == kNotEntered) [[unlikely]] {
    target = result_.matched.size();
    result_.matched.push_back({&function, targets_.match(function)});
  }
  return target;
}

bool Latency::looks_for(const Function& function) { return entry_for(function) != kNoTarget; }

bool Latency::is_between_calls() const {
  return std::ranges::all_of(activities_, [](const auto& entry) {
    return entry.second.open.empty() && entry.second.paused.empty();
  });
}

inline Latency::Activity& Latency::activity_of(const Thread& thread) {
  if (current_ == nullptr || current_stack_ != thread.stack.id) [[unlikely]] {
    if (current_ != nullptr && current_->open.empty() && current_->paused.empty()) {
      activities_.erase(current_stack_);
    }
    current_stack_ = thread.stack.id;
    current_ = &activities_[current_stack_];
  }
  return *current_;
}

inline Cost& Latency::cost_of(Activity& activity, Node node) {
  constexpr size_t kLeastRoom = 64;
  Costs& costs = activity.costs;
  if (node >= places_.size()) [[unlikely]]
    places_.resize(result_.tree.size());
  if (places_[node] >= costs.size() || costs[places_[node]].first != node) {
    costs.emplace_back(node, Cost());
    places_[node] = costs.size() - 1;
    if (costs.size() > activity.tidy_at) {
      tidy(costs);
      activity.tidy_at = 2 * costs.size() + kLeastRoom;
    }
  }
  return costs[places_[node]].second;
}

void Latency::tidy(Costs& costs) {
  uint32_t size = 0;
  for (const auto& [node, cost] : costs) {
    uint32_t& place = places_[node];
    if (place < size && costs[place].first == node) {
      costs[place].second += cost;
    } else {
      costs[place = size++] = {node, cost};
    }
  }
  costs.resize(size);
}

void Latency::charge(Activity& activity, const Thread& thread) {
  // A coroutine may go on in a thread whose clock is a little behind.
  const uint64_t now = std::max(thread.now, activity.time);
  const uint64_t time = now - std::exchange(activity.time, now);
  const uint64_t instructions =
      thread.instructions - std::exchange(activity.instructions, thread.instructions);
  const Node node = activity.top().node;
  if (std::exchange(activity.suspended, false)) {
    cost_of(activity, result_.tree.child(node, suspended_)) += {time, 0, 1};
  } else {
    cost_of(activity, node) += {time, instructions, 0};
  }
}

bool Latency::carries_on(uint32_t caller, uint32_t callee, bool is_tail_call) const {
  if (caller == kNoTarget || caller == callee) return false;
  const Function& from = *result_.matched[caller].function;
  const Function& to = *result_.matched[callee].function;
  // One tier of a JIT compiler hands a call over to the next.
  if (to.symbol != nullptr && to.symbol->kind == symbols::SymbolTable::Kind::kGenerated)
    return is_tail_call;
  return symbols::carries_on(from.identity.linkage_name, to.identity.linkage_name);
}

void Latency::open(Activity& activity, const Thread& thread, uint32_t target, const Inlined* copy) {
  if (activity.open.empty()) {
    activity.time = thread.now;
    activity.instructions = thread.instructions;
  }
  activity.open.push_back({thread.depth, target, copy, {activity.time, activity.time}});
}

void Latency::resume(Activity& activity, const Thread& thread, Paused paused) {
  if (activity.open.empty()) activity.costs = std::move(paused.costs);
  open(activity, thread, paused.open.target, paused.open.copy);
  activity.open.back().call.start = paused.open.call.start;
  activity.open.back().call.duration = paused.open.call.duration;
  activity.open.back().longest = paused.open.longest;
}

inline void Latency::descend(Activity& activity, const Function& function, uint32_t target,
                             bool is_call) {
  const Node parent = activity.top().node;
  const bool is_root = target != kNoTarget && parent == CallTree::kRoot;
  const Node node = is_root ? parent : result_.tree.child(parent, function);
  activity.path.push_back({node, target});
  cost_of(activity, node).calls += is_call ? 1 : 0;
}

void Latency::enter(const Thread& thread, const Function& function, Edge edge) {
  const uint32_t target = target_of(function);
  Activity& activity = activity_of(thread);
  const bool replaces = std::exchange(activity.in_tail_call, false);
  if (activity.open.empty() && target == kNoTarget) return;
  if (!activity.open.empty()) charge(activity, thread);
  if (edge == Edge::kSwitch) return;

  bool is_call = edge != Edge::kCut;
  if (target != kNoTarget) {
    const bool within_call =
        replaces && !activity.open.empty() && activity.open.back().depth == thread.depth;
    // Code that jumps into the middle of the function does not call it.
    if (!is_call && !replaces && !thread.moves_veil) ++result_.incomplete;
    const uint32_t caller = within_call ? activity.open.back().target
                            : replaces  ? activity.left_target
                                        : activity.top().target;
    const bool is_local =
        edge == Edge::kCall && thread.stack.frames.back().kind == Frame::Kind::kLocalCall;
    is_call = is_call && !is_local && !carries_on(caller, target, within_call);
    // Functions that tail-call each other in a circle would otherwise pile up.
    if (is_call && within_call) close(activity, thread, true);
    if (is_call) open(activity, thread, target, nullptr);
    if (activity.open.empty()) return;
  }
  descend(activity, function, target, is_call);
}

bool Latency::take_sums(const Thread& thread, const CallSums& sums) {
  for (const CallSums::Node& own : sums.nodes.subspan(1)) {
    if (entry_for(*own.function) != kNoTarget) return false;
  }
  Activity& activity = activity_of(thread);
  if (activity.open.empty()) return true;
  if (activity.time > thread.now) return false;
  charge(activity, thread);
  activity.time += sums.time;
  activity.instructions += sums.instructions;
  joined_.clear();
  for (const CallSums::Node& own : sums.nodes) {
    const Node node = joined_.empty() ? activity.top().node
                                      : result_.tree.child(joined_[own.parent], *own.function);
    joined_.push_back(node);
    cost_of(activity, node) += {own.time, own.instructions, own.calls};
  }
  return true;
}

void Latency::enter_inlined(const Thread& thread, const Inlined& copy, Edge edge) {
  if (edge != Edge::kCall) return enter(thread, *copy.function, edge);
  bool is_call = passes_.enter(thread, copy, edge);
  const uint32_t target = target_of(*copy.function);
  Activity& activity = activity_of(thread);
  if (!activity.open.empty()) charge(activity, thread);
  if (target != kNoTarget) {
    std::vector<Paused>& paused = activity.paused;
    const auto earlier = std::find_if(paused.rbegin(), paused.rend(), [&](const Paused& one) {
      return one.open.copy == &copy || one.frame_depth() != thread.depth - copy.depth;
    });
    if (earlier != paused.rend() && earlier->open.copy == &copy &&
        earlier->open.depth == thread.depth) {
      Paused pass = std::move(*earlier);
      paused.erase(earlier.base() - 1);
      is_call ? record(pass.open, &pass.costs) : resume(activity, thread, std::move(pass));
    }
    is_call = is_call && !carries_on(activity.top().target, target, false);
    if (is_call) open(activity, thread, target, &copy);
  }
  if (!activity.open.empty()) descend(activity, *copy.function, target, is_call);
}

inline void Latency::ascend(Activity& activity, const Thread& thread, Edge edge) {
  charge(activity, thread);
  activity.suspended = edge == Edge::kSwitch;
  if (activity.suspended) return;
  activity.left_target = activity.top().target;
  activity.path.pop_back();
}

void Latency::leave(const Thread& thread, Edge edge) {
  passes_.leave(thread, edge);
  Activity& activity = activity_of(thread);
  activity.in_tail_call = edge == Edge::kTailCall;
  activity.left_target = kNoTarget;
  if (!activity.open.empty() && (edge != Edge::kSwitch || !activity.suspended)) {
    ascend(activity, thread, edge);
    if (!activity.suspended && !activity.in_tail_call &&
        activity.open.back().depth == thread.depth) {
      close(activity, thread, edge == Edge::kCall);
    }
  }
  if (!activity.paused.empty() && edge != Edge::kSwitch) [[unlikely]]
    end_passes(activity, thread, edge);
}

void Latency::leave_inlined(const Thread& thread, const Inlined& copy, Edge edge) {
  if (edge != Edge::kCall) return leave(thread, edge);
  passes_.leave(thread, copy);
  Activity& activity = activity_of(thread);
  if (activity.open.empty()) return;
  ascend(activity, thread, edge);
  if (activity.open.back().depth != thread.depth) return;
  Paused& paused =
      activity.paused.emplace_back(Paused{take_open(activity, thread), thread.instructions});
  if (activity.open.empty()) paused.costs = std::exchange(activity.costs, {});
}

void Latency::line(const Thread& thread, const Origin& origin) { passes_.line(thread, origin); }

void Latency::waited(const Thread& thread, const Wait& wait, uint64_t end) {
  if (!watcher_ || end == Wait::kUnended || is_disturbance(*wait.function)) return;
  const auto activity = activities_.find(thread.stack.id);
  if (activity == activities_.end() || activity->second.open.empty()) return;
  Blockage& longest = activity->second.open.front().longest;
  if (end - wait.start > longest.duration()) longest = {wait.start, end, thread.who.tid};
}

void Latency::abandon(uint64_t stack) {
  const auto activity = activities_.find(stack);
  if (activity == activities_.end()) return;
  result_.uncertain += activity->second.open.size() + activity->second.paused.size();
  if (current_ == &activity->second) current_ = nullptr;
  activities_.erase(activity);
}

// Ends those in the frame that was left, but for one that made the frame's tail call.
void Latency::end_passes(Activity& activity, const Thread& thread, Edge edge) {
  std::vector<Paused>& paused = activity.paused;
  while (!paused.empty() && paused.back().frame_depth() >= thread.depth) {
    Paused pass = std::move(paused.back());
    paused.pop_back();
    if (edge == Edge::kTailCall && pass.instructions == thread.instructions &&
        activity.open.empty()) {
      resume(activity, thread, std::move(pass));
    } else {
      record(pass.open, &pass.costs);
    }
  }
}

inline Latency::Open Latency::take_open(Activity& activity, const Thread& thread) {
  Open open = activity.open.back();
  activity.open.pop_back();
  open.call.duration += activity.time - std::exchange(open.call.end, activity.time);
  open.call.tid = thread.who.tid;
  return open;
}

void Latency::close(Activity& activity, const Thread& thread, bool complete) {
  const Open ended = take_open(activity, thread);
  if (complete) {
    record(ended, activity.open.empty() ? &activity.costs : nullptr);
  } else {
    ++(thread.moves_veil ? result_.uncertain : result_.incomplete);
  }
  if (activity.open.empty()) activity.costs.clear();
}

// Only an outermost call has costs.
void Latency::record(const Open& ended, Costs* costs) {
  const Call& call = ended.call;
  Matched& matched = result_.matched[ended.target];
  ++matched.calls;
  matched.entries_seen += ended.copy != nullptr ? 1 : 0;
  matched.total += call.duration;
  result_.durations.add(call.duration);
  std::vector<Call>& slowest = result_.slowest;
  const auto place = std::partition_point(slowest.begin(), slowest.end(), [&](const Call& other) {
    return other.duration >= call.duration;
  });
  if (static_cast<size_t>(place - slowest.begin()) < most_slowest_) slowest.insert(place, call);
  if (slowest.size() > most_slowest_) slowest.pop_back();
  if (costs == nullptr || costs->empty()) return;

  tidy(*costs);
  result_.costs.resize(result_.tree.size());
  result_.reached.resize(result_.tree.size());
  for (const auto& [node, cost] : *costs) {
    result_.costs[node] += cost;
    ++result_.reached[node];
  }
  result_.outermost.add(call.duration);
  if (watcher_) watcher_(call, *costs, ended.longest);
}

void Latency::finish() {
  for (const auto& [stack, activity] : activities_) {
    result_.incomplete += activity.open.size() + activity.paused.size();
  }
  result_.costs.resize(result_.tree.size());
  result_.reached.resize(result_.tree.size());
}

}  // namespace branchline::query::latency
