#include "query/latency/wakers.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "query/kernel_events.h"

namespace branchline::query::latency {
namespace {

using namespace calls;

// A time in which a thread's doings count for one cause.
struct Stretch {
  uint64_t start;
  uint64_t end;
  size_t cause;
};

// By the waker's tid, and then by start.
using Stretches = std::map<int32_t, std::vector<Stretch>>;

class WakerStacks final : public Observer {
 public:
  WakerStacks(const Stretches& stretches, size_t causes) : times(causes), stretches_(stretches) {}

  void enter(const Thread& thread, const Function& function, Edge /*edge*/) override {
    Position& position = charge(thread);
    if (!position.ahead.empty()) position.node = tree.child(position.node, function);
  }
  void leave(const Thread& thread, Edge /*edge*/) override {
    Position& position = charge(thread);
    position.node = tree.parent(position.node);
  }
  bool takes_sums() const override { return true; }
  bool take_sums(const Thread& thread, const CallSums& sums) override {
    const std::span<const Stretch> ahead = charge(thread).ahead;
    return ahead.empty() || ahead.front().start >= thread.now + sums.time;
  }

  CallTree tree;
  std::vector<std::map<Node, uint64_t>> times;  // by cause; without those of the children
  std::map<int32_t, std::string_view> comms;

 private:
  struct Position {
    std::span<const Stretch> ahead;
    Node node = CallTree::kRoot;
    uint64_t time = 0;
  };

  Position& charge(const Thread& thread) {
    if (thread.index >= positions_.size()) positions_.resize(thread.index + 1);
    std::optional<Position>& position = positions_[thread.index];
    if (!position) {
      position.emplace();
      const auto own = stretches_.find(thread.who.tid);
      if (own != stretches_.end()) position->ahead = own->second;
    }
    auto& [ahead, node, time] = *position;
    for (const auto& [start, end, cause] : ahead) {
      if (start >= thread.now) break;
      comms[thread.who.tid] = thread.who.comm;
      if (end > time && thread.now > time && node != CallTree::kRoot) {
        times[cause][node] += std::min(end, thread.now) - std::max(start, time);
      }
    }
    time = thread.now;
    while (!ahead.empty() && ahead.front().end <= time) ahead = ahead.subspan(1);
    return *position;
  }

  const Stretches& stretches_;
  std::vector<std::optional<Position>> positions_;  // by thread
};

// The deepest stacks that each hold a good part of the time.
std::vector<Wakers::Activity> activities_in(const CallTree& tree, std::map<Node, uint64_t> times,
                                            uint64_t waited) {
  constexpr uint64_t kLeastShare = 4;  // one part in so many
  std::vector<Wakers::Activity> activities;
  std::set<Node> above;
  while (!times.empty() && times.rbegin()->first != CallTree::kRoot) {
    const auto [node, time] = *times.rbegin();
    times.erase(node);
    times[tree.parent(node)] += time;
    if (time <= waited / kLeastShare) continue;
    above.insert(tree.parent(node));
    if (above.contains(node)) continue;
    activities.push_back(
        {tree.path_to(node), static_cast<double>(time) / static_cast<double>(waited)});
  }
  std::ranges::sort(activities, {}, [](const Wakers::Activity& one) {
    return std::pair(-one.share, one.stack.back()->name);
  });
  return activities;
}

void look_up_wakers(const Session& session, std::span<Cause> causes) {
  std::map<std::pair<int32_t, uint64_t>, SlowCall*> by_end;  // of its wait
  for (Cause& cause : causes) {
    for (SlowCall& slow : cause.slowest) {
      if (slow.longest.duration() != 0) by_end[{slow.longest.tid, slow.longest.end}] = &slow;
    }
  }
  if (by_end.empty()) return;
  find_wakes(session, [&](const Wake& wake) {
    const auto next = by_end.lower_bound({wake.tid, wake.time});
    if (next == by_end.end() || next->first.first != wake.tid) return;
    if (wake.time >= next->second->longest.start) next->second->waker = wake.waker;
  });
}

}  // namespace

void add_wakers(const Session& session, Walk& walk, std::span<Cause> causes) {
  look_up_wakers(session, causes);
  Stretches stretches;
  std::vector<uint64_t> waited(causes.size());
  std::vector<std::set<int32_t>> tids(causes.size());
  for (size_t at = 0; at < causes.size(); ++at) {
    for (const SlowCall& slow : causes[at].slowest) {
      if (slow.longest.duration() == 0) continue;
      ++causes[at].wakers.waits;
      if (slow.waker == 0) {
        ++causes[at].wakers.unknown;
        continue;
      }
      stretches[slow.waker].push_back({slow.longest.start, slow.longest.end, at});
      waited[at] += slow.longest.duration();
      tids[at].insert(slow.waker);
    }
  }
  if (stretches.empty()) return;
  for (auto& [tid, own] : stretches) std::ranges::sort(own, {}, &Stretch::start);

  std::optional<WakerStacks> stacks;
  walk.run([&]() -> Observer& { return stacks.emplace(stretches, causes.size()); });
  for (size_t at = 0; at < causes.size(); ++at) {
    Wakers& wakers = causes[at].wakers;
    for (const int32_t tid : tids[at]) wakers.threads.push_back({tid, stacks->comms[tid]});
    wakers.activities = activities_in(stacks->tree, std::move(stacks->times[at]), waited[at]);
  }
}

}  // namespace branchline::query::latency
