#include "query/latency/explanation.h"

#include <algorithm>
#include <map>

#include "query/latency/causes.h"
#include "query/latency/wakers.h"
#include "query/marks.h"

namespace branchline::query::latency {

Choice Choice::usual(const Measurements& measured) {
  const uint64_t median = measured.outermost.percentile(500);
  constexpr uint64_t kRounding = 2;
  const uint64_t tail =
      std::max(measured.outermost.percentile(990), median + median / 4 + kRounding);
  // Where times are too coarse to measure the median, no multiple of it means anything.
  return {.least = median != 0 && median < tail / 3 ? 3 * median : tail};
}

Explanation explain(Session& session, calls::Walk& walk, Targets& targets,
                    const Measurements& measured, const Choice& choice) {
  constexpr size_t kWaitsLookedUp = 32;  // for each cause
  Explanation result{choice};
  if (measured.outermost.count() < 2) return result;

  Choice wider = choice;
  wider.examples = std::max(choice.examples, kWaitsLookedUp);
  CauseFinder finder(wider, measured.outermost.percentile(500));
  std::optional<Latency> latency;
  const auto watch = [&](const Call& call, const Costs& costs, const Blockage& longest) {
    finder.add(latency->measurements().tree, call, costs, longest);
  };
  do {
    walk.run([&]() -> calls::Observer& {
      finder.start_pass();
      return latency.emplace(walk.functions(), targets, 0, watch);
    });
  } while (finder.needs_another_pass());

  result.median = finder.median();
  result.causes = finder.causes();
  add_wakers(session, walk, result.causes);
  for (Cause& cause : result.causes) {
    result.calls += cause.calls;
    result.extra += cause.extra;
    cause.slowest.resize(std::min(cause.slowest.size(), choice.examples));
  }
  return result;
}

void add_marks(Session& session, Explanation& explanation) {
  constexpr size_t kMostMarks = 8;
  // By thread and end. Those of coroutines may overlap, and then a mark goes to the first to end.
  std::map<std::pair<int32_t, uint64_t>, SlowCall*> by_end;
  for (Cause& cause : explanation.causes) {
    for (SlowCall& slow : cause.slowest) by_end[{slow.call.tid, slow.call.end}] = &slow;
  }
  if (by_end.empty() || calls::clock_of(session.source()) == calls::Clock::kNone) return;
  find_marks(session, [&](const Mark& mark) {
    // Several branches share a time. A mark is more often the start of a call than the end of one.
    const auto next = by_end.upper_bound({mark.thread.tid, mark.time});
    if (next == by_end.end() || next->first.first != mark.thread.tid) return;
    SlowCall& slow = *next->second;
    if (mark.time < slow.call.start) {
      slow.mark_before = mark.number;
    } else if (slow.marks.size() < kMostMarks) {
      slow.marks.push_back(mark.number);
      slow.mark_before.reset();
    }
  });
}

}  // namespace branchline::query::latency
