#include "output/latency/summary.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "output/json.h"

namespace branchline::output::latency {
namespace {

using namespace query::latency;
using query::calls::CallTree;

constexpr std::array<std::pair<std::string_view, uint64_t>, 5> kPercentiles = {
    {{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p99.9", 999}, {"max", 1000}}};

// Time and instructions with those of the children. Calls stay each node's own.
std::vector<Cost> inclusive(const CallTree& tree, std::vector<Cost> costs) {
  for (Node node = tree.size() - 1; node != CallTree::kRoot; --node) {
    costs[tree.parent(node)] += {costs[node].time, costs[node].instructions, 0};
  }
  return costs;
}

struct Split {
  std::vector<std::pair<std::string_view, Cost>> callees;  // the longest first
  uint64_t total = 0;
  uint64_t off_cpu = 0;

  explicit Split(const Measurements& measured) {
    const CallTree& tree = measured.tree;
    const std::vector<Cost> costs = inclusive(tree, measured.costs);
    total = costs[CallTree::kRoot].time;
    if (measured.outermost != 0) callees.emplace_back("[self]", measured.costs[CallTree::kRoot]);
    for (Node node = 1; node < tree.size(); ++node) {
      if (measured.reached[node] == 0) continue;
      if (!tree.function(node).is_code()) off_cpu += costs[node].time;
      if (tree.parent(node) == CallTree::kRoot)
        callees.emplace_back(tree.function(node).name, costs[node]);
    }
    // The order of the nodes depends on how the work was shared out.
    std::sort(callees.begin() + (measured.outermost != 0 ? 1 : 0), callees.end(),
              [](const auto& a, const auto& b) { return a.first < b.first; });
    std::stable_sort(callees.begin(), callees.end(),
                     [](const auto& a, const auto& b) { return a.second.time > b.second.time; });
  }
};

// A place in the slowest call, beside the mean of the other calls.
struct Difference {
  std::vector<std::string_view> path;  // from the function down
  Cost slowest;
  uint64_t others_calls;  // in all
  uint64_t others_reached;
  uint64_t typical_time;
};

// The nodes that account for a good part of the slowest call's excess: parents first, and among
// siblings the greatest first. The first is the whole call.
std::vector<Difference> differences(std::string_view function, const Measurements& measured) {
  constexpr size_t kMostRows = 24;
  constexpr int64_t kLeastShare = 20;  // one part in so many
  if (measured.outermost < 2) return {};
  const CallTree& tree = measured.tree;
  std::vector<Cost> own(tree.size());
  for (const auto& [node, cost] : measured.worst_costs) own[node] = cost;
  const std::vector<Cost> worst = inclusive(tree, own);
  const std::vector<Cost> all = inclusive(tree, measured.costs);
  const auto typical = [&](Node node) {
    return (all[node].time - worst[node].time) / (measured.outermost - 1);
  };
  const auto excess = [&](Node node) {
    return static_cast<int64_t>(worst[node].time - typical(node));
  };

  std::vector<Difference> rows;
  std::vector<std::pair<Node, std::vector<std::string_view>>> waiting = {
      {CallTree::kRoot, {function}}};
  while (!waiting.empty() && rows.size() < kMostRows) {
    const auto [node, path] = waiting.back();
    waiting.pop_back();
    rows.push_back({path, worst[node], all[node].calls - worst[node].calls,
                    measured.reached[node] - 1, typical(node)});
    const size_t before = waiting.size();
    for (const auto& [child, cost] : measured.worst_costs) {
      if (child == CallTree::kRoot || tree.parent(child) != node) continue;
      if (excess(child) <= excess(CallTree::kRoot) / kLeastShare) continue;
      waiting.emplace_back(child, path).second.push_back(tree.function(child).name);
    }
    std::stable_sort(waiting.begin() + before, waiting.end(), [&](const auto& a, const auto& b) {
      return excess(a.first) < excess(b.first);
    });
  }
  return rows;
}

uint64_t excess_of(const Difference& row) {
  return row.slowest.time - std::min(row.typical_time, row.slowest.time);
}

// The deepest place that still holds most of the excess.
const Difference& culprit(const std::vector<Difference>& rows) {
  size_t at = 0;
  while (at + 1 < rows.size() && rows[at + 1].path.size() > rows[at].path.size() &&
         excess_of(rows[at + 1]) > excess_of(rows[0]) / 2) {
    ++at;
  }
  return rows[at];
}

double per_other_call(uint64_t count, const Measurements& measured) {
  return static_cast<double>(count) / static_cast<double>(measured.outermost - 1);
}

void append_explanation(std::string& out, std::string_view function, const Measurements& measured,
                        Clock clock) {
  const std::vector<Difference> rows = differences(function, measured);
  if (rows.empty()) {
    out += "\nThere is no other call to compare the slowest with.\n";
    return;
  }
  append(out, "\nThe slowest call against the mean of the other {}\n", measured.outermost - 1);
  constexpr std::string_view kRow = "  {:>11} {:>11} {:>11} {:>7} {:>8}  {:{}}{}{}\n";
  append(out, kRow, "extra", "slowest", "typical", "calls", "typical", "", 0, "path", "");
  for (const Difference& row : rows) {
    append(out, kRow, '+' + duration_text(excess_of(row), clock),
           duration_text(row.slowest.time, clock), duration_text(row.typical_time, clock),
           row.slowest.calls, fmt::format("{:.1f}", per_other_call(row.others_calls, measured)), "",
           2 * (row.path.size() - 1), row.path.back(),
           row.others_reached == 0 ? "  (in no other call)" : "");
  }
  const Difference& cause = culprit(rows);
  append(out, "\n{:.0f}% of the extra time is in ", percent(excess_of(cause), excess_of(rows[0])));
  for (const std::string_view& name : cause.path)
    out.append(&name == cause.path.data() ? "" : " > ") += name;
  out += '\n';
}

void append_histogram(std::string& out, const Distribution& durations, Clock clock) {
  constexpr uint64_t kWidth = 40;
  std::vector<Distribution::Bin> bins;
  uint64_t most = 1;
  for (const Distribution::Bin& bin : durations.bins()) {
    if (bin.count != 0 || bins.back().count != 0) bins.push_back(bin);
    bins.back().to = bin.to;
    most = std::max(most, bin.count);
  }
  out += "\nHistogram\n";
  for (const auto& [from, to, count] : bins) {
    append(out, "  {:>11} .. {:<11} {:>9}{}{}\n", duration_text(from, clock),
           duration_text(to, clock), count, count != 0 ? " " : "",
           std::string((count * kWidth + most - 1) / most, '#'));
  }
  if (durations.least() == 0 && clock != Clock::kNone) {
    out += "  Calls of 0 ns fell between two time stamps: see 'branchline check'.\n";
  }
}

void append_split(std::string& out, const Split& split, Clock clock) {
  constexpr size_t kMostCallees = 12;
  append(out, "\nBy callee\n  {:>11} {:>6} {:>9}\n", "total", "share", "calls");
  Cost rest;
  const auto append_row = [&](std::string_view name, const Cost& cost) {
    append(out, "  {:>11} {:>5.1f}% {:>9}  {}\n", duration_text(cost.time, clock),
           percent(cost.time, split.total), cost.calls, name);
  };
  for (size_t i = 0; i < split.callees.size(); ++i) {
    i < kMostCallees ? append_row(split.callees[i].first, split.callees[i].second)
                     : rest += split.callees[i].second;
  }
  if (split.callees.size() > kMostCallees) {
    append_row(fmt::format("[{} more]", split.callees.size() - kMostCallees), rest);
  }
  if (clock == Clock::kNone) return;
  const uint64_t on_cpu = split.total - split.off_cpu;
  append(out, "\nOn CPU {} ({:.1f}%), off CPU {} ({:.1f}%)\n", duration_text(on_cpu, clock),
         percent(on_cpu, split.total), duration_text(split.off_cpu, clock),
         percent(split.off_cpu, split.total));
}

uint64_t entries_seen(const Measurements& measured) {
  uint64_t entries = 0;
  for (const Matched& one : measured.matched) entries += one.entries_seen;
  return entries;
}

std::string calls_text(uint64_t all, uint64_t entries) {
  if (entries == 0) return counted(all, "call");
  return fmt::format("{}{} {} seen", all != entries ? counted(all - entries, "call") + " and " : "",
                     entries, entries == 1 ? "entry" : "entries");
}

// The most called first.
std::vector<Matched> ranked_matches(const Measurements& measured) {
  std::vector<Matched> matched = measured.matched;
  std::ranges::stable_sort(matched, std::greater(), &Matched::calls);
  return matched;
}

std::string location_of(const query::calls::Function& function) {
  const symbols::Identity& identity = function.identity;
  if (identity.image == nullptr) return {};
  return fmt::format("{}{}{}", identity.image->short_name(),
                     function.symbol != nullptr ? "+"
                     : identity.place.empty()   ? ""
                                                : " ",
                     identity.place);
}

void append_matches(std::string& out, const Measurements& measured, Clock clock) {
  constexpr size_t kMostRows = 20;
  const std::vector<Matched> matched = ranked_matches(measured);
  append(out, "\nMatched\n  {:>11} {:>11}\n", "calls", "mean");
  for (const Matched& one : std::span(matched).first(std::min(matched.size(), kMostRows))) {
    append(out, "  {:>11} {:>11}  {}  ({}{}{})\n", one.calls,
           duration_text(one.total / std::max<uint64_t>(one.calls, 1), clock), one.function->name,
           location_of(*one.function),
           one.how == Targets::Match::kByIfunc ? ", chosen by the ifunc" : "",
           one.entries_seen != 0 ? ", inlined: " + calls_text(one.entries_seen, one.entries_seen)
                                 : "");
  }
  if (matched.size() > kMostRows)
    append(out, "  and {} more; --json has all\n", matched.size() - kMostRows);
  if (entries_seen(measured) != 0) {
    out += "  An entry is one pass through inlined code. The compiler may have merged calls.\n";
  }
}

void add_explanation(IndentedJson& json, std::string_view function, const Measurements& measured) {
  const std::vector<Difference> rows = differences(function, measured);
  json.member("cause", rows.empty() ? std::nullopt : std::optional(culprit(rows).path));
  json.objects("differences", rows, [&](const Difference& row) {
    json.member("path", row.path);
    json.member("slowest", row.slowest.time);
    json.member("typical", row.typical_time);
    json.member("calls", row.slowest.calls);
    json.member("typical_calls",
                std::round(per_other_call(row.others_calls, measured) * 1e3) / 1e3);
  });
}

}  // namespace

std::string short_list(std::span<const std::string> names) {
  constexpr size_t kMostNames = 5;
  std::string out;
  for (const std::string& name : names.first(std::min(names.size(), kMostNames))) {
    out.append(out.empty() ? "" : ", ") += name;
  }
  if (names.size() > kMostNames) append(out, " and {} more", names.size() - kMostNames);
  return out;
}

std::string as_text(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock, bool explains) {
  const Distribution& durations = measured.durations;
  std::string out =
      fmt::format("{}: {}", function, calls_text(durations.count(), entries_seen(measured)));
  if (measured.incomplete != 0)
    append(out, ", and {} not seen from start to end", measured.incomplete);
  if (measured.uncertain != 0) append(out, ", and {} uncertain", measured.uncertain);
  append(out, ".{}{}\n", clock == Clock::kReal ? "" : " ", clock_caveat(clock));
  if (!inlined_into.empty()) {
    append(out, "It was also inlined into {}. Those calls are counted only with --inline.\n",
           short_list(inlined_into));
  }
  if (durations.count() == 0) {
    append_matches(out, measured, clock);
    return out;
  }

  append(out, "\n  min {}", duration_text(durations.least(), clock));
  for (const auto& [name, rank] : kPercentiles) {
    append(out, "  {} {}", name, duration_text(durations.percentile(rank), clock));
  }
  append(out, "  mean {}\n", duration_text(durations.mean(), clock));
  append_matches(out, measured, clock);
  append_histogram(out, durations, clock);
  if (measured.outermost != 0) append_split(out, Split(measured), clock);
  out += "\nSlowest calls\n";
  for (const auto& [start, end, duration, tid] : measured.slowest) {
    append(out, "  {:>11}  --tid {}", duration_text(duration, clock), tid);
    out += clock == Clock::kNone ? fmt::format(", from its instruction {}\n", start)
                                 : fmt::format(" --time {}\n", window_text(start, end));
  }
  if (explains) append_explanation(out, function, measured, clock);
  return out;
}

std::string as_json(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock, bool explains) {
  const Distribution& durations = measured.durations;
  const Split split(measured);
  IndentedJson json;
  json.member("function", function);
  json.member("calls", durations.count());
  json.member("incomplete", measured.incomplete);
  json.member("uncertain", measured.uncertain);
  json.member("entries_seen", entries_seen(measured));
  json.member("inlined_into", inlined_into);
  json.objects("matched", ranked_matches(measured), [&](const Matched& one) {
    json.member("function", one.function->name);
    json.member("location", location_of(*one.function));
    json.member("ifunc", one.how == Targets::Match::kByIfunc);
    json.member("calls", one.calls);
    json.member("entries_seen", one.entries_seen);
    json.member("total", one.total);
  });
  json.member("times", clock_name(clock));
  json.member("unit", clock == Clock::kNone ? "instructions" : "ns");
  json.member("min", durations.least());
  for (const auto& [name, rank] : kPercentiles) json.member(name, durations.percentile(rank));
  json.member("mean", durations.mean());
  json.member("on_cpu", split.total - split.off_cpu);
  json.member("off_cpu", split.off_cpu);
  json.objects("histogram", durations.bins(), [&](const Distribution::Bin& bin) {
    json.member("from", bin.from);
    json.member("to", bin.to);
    json.member("calls", bin.count);
  });
  json.objects("callees", split.callees, [&](const auto& callee) {
    json.member("function", callee.first);
    json.member("calls", callee.second.calls);
    json.member("total", callee.second.time);
    json.member("instructions", callee.second.instructions);
  });
  json.objects("slowest", measured.slowest, [&](const Call& call) {
    json.member("duration", call.duration);
    json.member("tid", call.tid);
    json.member("time", if_known(clock != Clock::kNone, window_text(call.start, call.end)));
  });
  if (explains) add_explanation(json, function, measured);
  return json.finish();
}

}  // namespace branchline::output::latency
