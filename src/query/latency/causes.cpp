#include "query/latency/causes.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace branchline::query::latency {
namespace {

using calls::CallTree;

// Where the node is, or would be.
size_t index_of(const Costs& costs, Node node) {
  return std::ranges::lower_bound(costs, node, {}, &Costs::value_type::first) - costs.begin();
}

auto rank_of(const Call& call) { return std::tuple(~call.duration, call.start, call.tid); }

}  // namespace

void CauseFinder::start_pass() {
  own_nodes_.assign(1, CallTree::kRoot);
  waiting_.clear();
  waiting_size_ = 0;
  has_dropped_calls_ = false;
  groups_.clear();
}

bool CauseFinder::is_chosen(const Call& call) const {
  const std::optional<Call>& inner = choice_.around;
  return call.duration > median_duration_ && call.duration >= choice_.least &&
         call.duration <= choice_.most &&
         (!inner ||
          (inner->tid == call.tid && inner->start >= call.start && inner->end <= call.end));
}

Costs CauseFinder::translate(const CallTree& tree, const Costs& costs) {
  for (Node node = own_nodes_.size(); node < tree.size(); ++node) {
    own_nodes_.push_back(tree_.child(own_nodes_[tree.parent(node)], tree.function(node)));
  }
  Costs own = costs;
  for (auto& [node, cost] : own) node = own_nodes_[node];
  std::ranges::sort(own, {}, &Costs::value_type::first);
  for (size_t at = own.size() - 1; at != 0; --at) {
    own[index_of(own, tree_.parent(own[at].first))].second.time += own[at].second.time;
  }
  return own;
}

void CauseFinder::add(const CallTree& tree, const Call& call, const Costs& costs,
                      const Blockage& longest) {
  constexpr size_t kMostWaiting = 1 << 20;  // costs
  if (!median_ && call.duration == median_duration_) {
    median_ = call;
    median_costs_ = translate(tree, costs);
    for (const Sample& sample : std::exchange(waiting_, {})) file(sample);
  }
  if (has_dropped_calls_ || !is_chosen(call)) return;
  const bool matters = longest.duration() >= (call.duration - median_duration_) / 4;
  Sample sample{{call, matters ? longest : Blockage()}, translate(tree, costs)};
  if (median_) return file(sample);
  waiting_.push_back(std::move(sample));
  waiting_size_ += costs.size();
  has_dropped_calls_ = waiting_size_ > kMostWaiting;
  if (has_dropped_calls_) waiting_.clear();
}

const Cost* CauseFinder::in_median(Node node) const {
  const size_t at = index_of(median_costs_, node);
  const bool is_there = at < median_costs_.size() && median_costs_[at].first == node;
  return is_there ? &median_costs_[at].second : nullptr;
}

// In code that only slow calls run, an interrupt is part of what that code costs.
bool CauseFinder::strikes_anywhere(Node node) const {
  return node != CallTree::kRoot && is_disturbance(tree_.function(node)) &&
         in_median(tree_.parent(node)) != nullptr;
}

// The numbers of the nodes depend on how the work was shared out, so names break ties.
bool CauseFinder::comes_first(const Comparison& compared, size_t one, size_t other) const {
  const auto name = [&](size_t at) -> const std::string& {
    return tree_.function(compared.costs[at].first).name;
  };
  const std::vector<int64_t>& extra = compared.extra;
  return extra[one] != extra[other] ? extra[one] > extra[other] : name(one) < name(other);
}

CauseFinder::Comparison CauseFinder::compare(const Costs& costs, uint64_t calls) const {
  Comparison compared{costs};
  for (const auto& [node, cost] : costs) {
    const Cost* const usual = in_median(node);
    compared.extra.push_back(
        static_cast<int64_t>(cost.time - (usual != nullptr ? usual->time * calls : 0)));
  }
  compared.own_extra = compared.extra;
  compared.greatest_child.resize(costs.size());
  for (size_t at = 1; at < costs.size(); ++at) {
    const size_t parent = index_of(costs, tree_.parent(costs[at].first));
    compared.own_extra[parent] -= compared.extra[at];
    size_t& greatest = compared.greatest_child[parent];
    if (greatest == 0 || comes_first(compared, at, greatest)) greatest = at;
  }
  return compared;
}

size_t CauseFinder::descend(const Comparison& compared, size_t from) const {
  const std::vector<int64_t>& extra = compared.extra;
  for (size_t child = 0; (child = compared.greatest_child[from]) > from; from = child) {
    const bool goes_on = in_median(compared.costs[from].first) != nullptr
                             ? extra[child] >= std::max(extra[0] / 4, compared.own_extra[from])
                             : extra[child] >= extra[from] - extra[from] / 5;
    if (!goes_on || extra[child] <= 0) break;
  }
  return from;
}

Node CauseFinder::place_of(const Costs& costs) {
  const Comparison compared = compare(costs, 1);
  const Node found = costs[descend(compared, 0)].first;
  int64_t disturbed = 0;
  size_t worst = 0;
  for (size_t at = 1; at < costs.size(); ++at) {
    if (!strikes_anywhere(costs[at].first)) continue;
    disturbed += compared.extra[at];
    if (worst == 0 || comes_first(compared, at, worst)) worst = at;
  }
  if (worst == 0 || (disturbed <= compared.extra[0] / 2 && !strikes_anywhere(found))) return found;
  return tree_.child(CallTree::kRoot, tree_.function(costs[worst].first));
}

void CauseFinder::add_example(Group& group, const SlowCall& slow) const {
  std::vector<SlowCall>& slowest = group.slowest;
  const auto place = std::ranges::lower_bound(
      slowest, rank_of(slow.call), {}, [](const SlowCall& one) { return rank_of(one.call); });
  slowest.insert(place, slow);
  if (slowest.size() > choice_.examples) slowest.pop_back();
}

void CauseFinder::file(const Sample& sample) {
  Group& group = groups_[place_of(sample.costs)];
  ++group.calls;
  group.shortest = std::min(group.shortest, sample.slow.call.duration);
  for (const auto& [node, cost] : sample.costs) group.costs[node] += cost;
  add_example(group, sample.slow);
}

// A short wait for a lock is mostly system calls, and a long one mostly blocked. They are one cause
// all the same, so a group joins any that lies above it in code that the median call does not run.
void CauseFinder::join_groups() {
  for (auto entry = groups_.begin(); entry != groups_.end();) {
    auto outer = groups_.end();
    for (Node node = tree_.parent(entry->first);
         in_median(node) == nullptr && outer == groups_.end(); node = tree_.parent(node)) {
      outer = groups_.find(node);
    }
    if (outer == groups_.end()) {
      ++entry;
      continue;
    }
    Group& group = outer->second;
    group.calls += entry->second.calls;
    group.shortest = std::min(group.shortest, entry->second.shortest);
    for (const auto& [node, cost] : entry->second.costs) group.costs[node] += cost;
    for (const SlowCall& slow : entry->second.slowest) add_example(group, slow);
    entry = groups_.erase(entry);
  }
}

std::vector<Difference> CauseFinder::differences(const Comparison& compared, uint64_t calls) const {
  constexpr size_t kMostRows = 12;
  constexpr int64_t kLeastShare = 10;  // one part in so many
  const Costs& costs = compared.costs;
  std::multimap<Node, size_t> children;
  for (size_t at = 1; at < costs.size(); ++at) {
    if (compared.extra[at] > compared.extra[0] / kLeastShare) {
      children.emplace(tree_.parent(costs[at].first), at);
    }
  }
  std::vector<Difference> rows;
  for (std::vector<size_t> waiting = {0}; !waiting.empty() && rows.size() < kMostRows;) {
    const auto& [node, cost] = costs[waiting.back()];
    waiting.pop_back();
    const Cost* const usual = in_median(node);
    rows.push_back({tree_.path_to(node), cost.time / calls,
                    static_cast<double>(cost.calls) / static_cast<double>(calls),
                    usual != nullptr ? usual->time : 0, usual != nullptr ? usual->calls : 0,
                    usual == nullptr});
    const size_t before = waiting.size();
    for (auto [child, end] = children.equal_range(node); child != end; ++child) {
      waiting.push_back(child->second);
    }
    std::sort(waiting.begin() + before, waiting.end(),
              [&](size_t later, size_t sooner) { return comes_first(compared, sooner, later); });
  }
  return rows;
}

Cause CauseFinder::cause_of(Node place, const Group& group) const {
  const Costs costs(group.costs.begin(), group.costs.end());
  const Comparison compared = compare(costs, group.calls);
  int64_t extra = 0;
  if (strikes_anywhere(place)) {
    for (size_t at = 1; at < costs.size(); ++at) {
      const Node node = costs[at].first;
      if (strikes_anywhere(node) && &tree_.function(node) == &tree_.function(place)) {
        extra += compared.extra[at];
      }
    }
  } else {
    size_t at = index_of(costs, place);
    if (in_median(place) == nullptr) at = descend(compared, at);
    place = costs[at].first;
    extra = compared.extra[at];
  }
  const uint64_t whole = costs[0].second.time - median_duration_ * group.calls;
  return {.path = tree_.path_to(place),
          .calls = group.calls,
          .shortest = group.shortest,
          .longest = group.slowest.front().call.duration,
          .extra = whole,
          .extra_in_path = std::min<uint64_t>(std::max<int64_t>(extra, 0), whole),
          .differences = differences(compared, group.calls),
          .slowest = group.slowest};
}

std::vector<Cause> CauseFinder::causes() {
  join_groups();
  std::vector<Cause> causes;
  causes.reserve(groups_.size());
  for (const auto& [place, group] : groups_) causes.push_back(cause_of(place, group));
  std::ranges::sort(causes, {}, [](const Cause& cause) {
    return std::pair(~cause.extra, rank_of(cause.slowest.front().call));
  });
  return causes;
}

}  // namespace branchline::query::latency
