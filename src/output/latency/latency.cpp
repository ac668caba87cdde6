#include "output/latency/latency.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace branchline::output::latency {
namespace {

using namespace analysis::calls;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
    }
  }
  return row.back();
}

}  // namespace

Latency::Latency(Functions& functions, std::string name, size_t slowest)
    : name_(std::move(name)),
      most_slowest_(slowest),
      suspended_(functions.named("[suspended]", Function::Role::kOffCpu)) {}

Cost& Latency::Activity::cost_of(Node which) {
  if (which >= places.size()) places.resize(which + 1);
  uint32_t& place = places[which];
  if (place >= costs.size() || costs[place].first != which) {
    place = costs.size();
    costs.emplace_back(which, Cost());
  }
  return costs[place].second;
}

void Latency::note(const Function& function) {
  seen_.resize(std::max<size_t>(seen_.size(), function.index + 1));
  seen_[function.index] = &function;
  const bool is_named = function.name == name_ || function.name == name_ + "[abi:cxx11]";
  if (target_ == nullptr && function.is_code() && is_named) target_ = &function;
}

inline Latency::Activity& Latency::activity_of(const Thread& thread) {
  if (current_ == nullptr || current_stack_ != thread.stack.id) [[unlikely]] {
    if (current_ != nullptr && current_->open.empty()) activities_.erase(current_stack_);
    current_stack_ = thread.stack.id;
    current_ = &activities_[current_stack_];
  }
  return *current_;
}

void Latency::charge(Activity& activity, const Thread& thread) {
  // A coroutine may go on in a thread whose clock is a little behind.
  const uint64_t now = std::max(thread.now, activity.time);
  const uint64_t time = now - std::exchange(activity.time, now);
  const uint64_t instructions =
      thread.instructions - std::exchange(activity.instructions, thread.instructions);
  if (std::exchange(activity.suspended, false)) {
    activity.cost_of(result_.tree.child(activity.node, suspended_)) += {time, 0, 1};
  } else {
    activity.cost_of(activity.node) += {time, instructions, 0};
  }
}

void Latency::enter(const Thread& thread, const Function& function, Edge edge) {
  if (function.index >= seen_.size() || seen_[function.index] == nullptr) [[unlikely]]
    note(function);
  Activity& activity = activity_of(thread);
  if (activity.open.empty() && &function != target_) return;
  if (!activity.open.empty()) charge(activity, thread);
  if (edge != Edge::kSwitch) descend(activity, thread, function, edge);
}

void Latency::descend(Activity& activity, const Thread& thread, const Function& function,
                      Edge edge) {
  const bool is_target = &function == target_;
  const bool replaces = std::exchange(activity.in_tail_call, false);
  const bool within_call = replaces && activity.open.back().depth == thread.depth;
  // Functions that tail-call each other in a circle would otherwise pile up.
  if (is_target && edge != Edge::kCut && within_call) close(activity, thread, true);
  if (is_target && edge == Edge::kCut && !within_call) ++result_.incomplete;
  if (activity.open.empty()) {
    if (edge == Edge::kCut) return;
    activity.time = thread.now;
    activity.instructions = thread.instructions;
  }
  if (is_target && edge != Edge::kCut) activity.open.push_back({thread.depth, activity.time});

  const Node parent = activity.path.empty() ? CallTree::kRoot : activity.path.back();
  activity.node =
      is_target && parent == CallTree::kRoot ? parent : result_.tree.child(parent, function);
  activity.path.push_back(activity.node);
  activity.cost_of(activity.node).calls += edge != Edge::kCut ? 1 : 0;
}

void Latency::leave(const Thread& thread, Edge edge) {
  Activity& activity = activity_of(thread);
  if (activity.open.empty()) return;
  if (edge == Edge::kSwitch && activity.suspended) return;
  charge(activity, thread);
  activity.suspended = edge == Edge::kSwitch;
  if (activity.suspended) return;
  activity.path.pop_back();
  activity.node = activity.path.empty() ? CallTree::kRoot : activity.path.back();
  activity.in_tail_call = edge == Edge::kTailCall;
  if (!activity.in_tail_call && activity.open.back().depth == thread.depth) {
    close(activity, thread, edge == Edge::kCall);
  }
}

void Latency::close(Activity& activity, const Thread& thread, bool complete) {
  const Call call{activity.open.back().start, activity.time - activity.open.back().start,
                  thread.who.tid};
  activity.open.pop_back();
  if (complete) {
    result_.durations.add(call.duration);
    std::vector<Call>& slowest = result_.slowest;
    const auto place = std::partition_point(slowest.begin(), slowest.end(), [&](const Call& other) {
      return other.duration >= call.duration;
    });
    if (static_cast<size_t>(place - slowest.begin()) < most_slowest_) slowest.insert(place, call);
    if (slowest.size() > most_slowest_) slowest.pop_back();
  } else {
    ++result_.incomplete;
  }
  if (!activity.open.empty()) return;

  if (complete) {
    result_.costs.resize(result_.tree.size());
    result_.reached.resize(result_.tree.size());
    for (const auto& [node, cost] : activity.costs) {
      result_.costs[node] += cost;
      ++result_.reached[node];
    }
    if (result_.outermost++ == 0 || call.duration > result_.worst.duration) {
      result_.worst = call;
      result_.worst_costs = activity.costs;
    }
  }
  activity.costs.clear();
}

void Latency::finish() {
  for (const auto& [stack, activity] : activities_) result_.incomplete += activity.open.size();
  result_.costs.resize(result_.tree.size());
  result_.reached.resize(result_.tree.size());
}

std::vector<std::string> Latency::names_near() const {
  constexpr size_t kMostNames = 5;
  std::vector<std::tuple<size_t, size_t, std::string_view>> ranked;
  for (const Function* function : seen_) {
    if (function == nullptr || !function->is_code()) continue;
    const std::string_view name = function->name;
    const std::string_view unqualified = name.substr(name.rfind(':') + 1);
    const size_t distance =
        name.find(name_) != name.npos
            ? 1
            : std::min(edit_distance(name_, name), edit_distance(name_, unqualified));
    ranked.emplace_back(distance, name.size(), name);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<std::string> names;
  for (const auto& [distance, size, name] : ranked) {
    if (names.size() == kMostNames || distance > std::get<0>(ranked[0]) + 2) break;
    names.emplace_back(name);
  }
  return names;
}

}  // namespace branchline::output::latency
