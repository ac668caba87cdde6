#include "query/fleet/latencies.h"

#include <algorithm>
#include <optional>
#include <tuple>

namespace branchline::query::fleet {

using latency::Cost;
using latency::Measurements;

BuildLatency::BuildLatency(const Measurements& measured, const std::string& recording,
                           const LatencyQuery& query, const std::vector<std::string>& inlined_into,
                           BuildKeys& keys)
    : recordings_(1),
      incomplete_(measured.incomplete),
      uncertain_(measured.uncertain),
      durations_(measured.durations),
      outermost_(measured.outermost),
      most_slowest_(query.slowest),
      inlined_into_(inlined_into.begin(), inlined_into.end()) {
  Catalog& catalog = callees_.catalog();
  for (const latency::Call& call : measured.slowest) slowest_.emplace_back(call, recording);
  for (const latency::Matched& one : measured.matched) {
    matched_[catalog.add(*one.function, keys)] += {one.how, one.calls, one.entries_seen, one.total};
  }
  const calls::CallTree& tree = measured.tree;
  callees_.add_to(0, measured.costs[calls::CallTree::kRoot]);
  std::vector<uint32_t> kept(tree.size());  // by node: the one that gets its cost
  for (latency::Node node = 1; node < tree.size(); ++node) {
    const Cost& cost = measured.costs[node];
    const uint32_t parent = kept[node] = kept[tree.parent(node)];
    if (measured.reached[node] == 0) continue;
    if (tree.parent(node) == calls::CallTree::kRoot || !tree.function(node).is_on_cpu()) {
      kept[node] = callees_.add(parent, catalog.add(tree.function(node), keys), cost);
    } else {
      callees_.add_to(parent, {cost.time, cost.instructions, 0});
    }
  }
}

void BuildLatency::Match::operator+=(const Match& other) {
  how = std::max(how, other.how);
  calls += other.calls;
  entries_seen += other.entries_seen;
  total += other.total;
}

void BuildLatency::add(const BuildLatency& other) {
  recordings_ += other.recordings_;
  incomplete_ += other.incomplete_;
  uncertain_ += other.uncertain_;
  durations_.add(other.durations_);
  outermost_.add(other.outermost_);
  const std::vector<uint32_t> numbers = callees_.add(other.callees_);
  for (const auto& [function, match] : other.matched_) matched_[numbers[function]] += match;
  inlined_into_.insert(other.inlined_into_.begin(), other.inlined_into_.end());

  // Equal calls of one recording stay in its order.
  const auto is_slower = [](const SlowCall& a, const SlowCall& b) {
    return std::tie(b.first.duration, a.second) < std::tie(a.first.duration, b.second);
  };
  const auto middle = slowest_.insert(slowest_.end(), other.slowest_.begin(), other.slowest_.end());
  std::inplace_merge(slowest_.begin(), middle, slowest_.end(), is_slower);
  most_slowest_ = other.most_slowest_;
  slowest_.resize(std::min(slowest_.size(), most_slowest_));
}

void Latencies::add(const Latencies& other) {
  for (const auto& [key, build] : other.builds) builds[key].add(build);
  for (const auto& [keys, recordings] : other.stripped)
    stripped[keys].insert(recordings.begin(), recordings.end());
  names_near = std::max(names_near, other.names_near);
}

Latencies measure_latencies(calls::Walk& walk, const std::string& recording,
                            const LatencyQuery& query, BuildKeys& keys,
                            engine::Statistics& statistics) {
  latency::Targets targets(query.function);
  std::optional<latency::Latency> latency;
  const auto run = [&] {
    const engine::Statistics figures = walk.run([&]() -> calls::Observer& {
      return latency.emplace(walk.functions(), targets, query.slowest);
    });
    latency->finish();
    return figures;
  };
  statistics = run();
  if (targets.settle_ifuncs(walk)) run();

  Latencies result;
  for (const latency::Matched& one : latency->measurements().matched) {
    result.builds[keys.of(*one.function).key];
  }
  std::set<std::string> stripped;
  for (const calls::Function* function : targets.maybe_meant(query.inlined))
    stripped.insert(keys.of(*function).key);
  if (!stripped.empty()) result.stripped[stripped][recording] = !result.builds.empty();
  if (result.builds.empty()) {
    result.names_near = targets.names_near();
    return result;
  }
  const std::vector<std::string> inlined_into =
      query.inlined ? std::vector<std::string>() : targets.inlined_into();
  for (auto& build : result.builds) {
    if (result.builds.size() > 1) {
      targets.narrow([&](const calls::Function& one) { return keys.of(one).key == build.first; });
      run();
    }
    build.second = {latency->measurements(), recording, query, inlined_into, keys};
  }
  return result;
}

NamedLatency::NamedLatency(const std::string& key, const BuildLatency& latency)
    : build(latency.callees_.catalog().build(key)),
      recordings(latency.recordings_),
      functions(latency.callees_.catalog()),
      measured{.durations = latency.durations_,
               .incomplete = latency.incomplete_,
               .uncertain = latency.uncertain_,
               .outermost = latency.outermost_},
      inlined_into(latency.inlined_into_.begin(), latency.inlined_into_.end()) {
  for (const auto& [function, one] : latency.matched_) {
    measured.matched.push_back(
        {&functions[function], one.how, one.calls, one.entries_seen, one.total});
  }
  std::ranges::sort(measured.matched, {}, [](const auto& one) { return one.function->index; });
  for (const auto& [call, recording] : latency.slowest_) {
    measured.slowest.push_back(call);
    holders.push_back(recording);
  }
  // Each node is new, so it gets the same number.
  for (const auto& [parent, function, cost] : latency.callees_.nodes()) {
    if (!measured.costs.empty()) measured.tree.child(parent, functions[function]);
    measured.costs.push_back(cost);
  }
  measured.reached.assign(measured.costs.size(), 1);
}

std::deque<NamedLatency> named(const Latencies& latencies) {
  std::vector<const std::pair<const std::string, BuildLatency>*> order;
  order.reserve(latencies.builds.size());
  for (const auto& build : latencies.builds) order.push_back(&build);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* build) { return build->second.calls(); });
  std::deque<NamedLatency> result;
  for (const auto* build : order) result.emplace_back(build->first, build->second);
  return result;
}

}  // namespace branchline::query::fleet
