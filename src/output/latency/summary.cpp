#include "output/latency/summary.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "output/function_names.h"
#include "output/json.h"
#include "output/latency/causes.h"
#include "query/latency/targets.h"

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
  Path functions;                                          // the same, in any order
  uint64_t total = 0;
  uint64_t off_cpu = 0;

  explicit Split(const Measurements& measured) {
    const CallTree& tree = measured.tree;
    const std::vector<Cost> costs = inclusive(tree, measured.costs);
    total = costs[CallTree::kRoot].time;
    if (measured.outermost.count() != 0)
      callees.emplace_back("[self]", measured.costs[CallTree::kRoot]);
    for (Node node = 1; node < tree.size(); ++node) {
      if (measured.reached[node] == 0) continue;
      if (!tree.function(node).is_on_cpu()) off_cpu += costs[node].time;
      if (tree.parent(node) != CallTree::kRoot) continue;
      callees.emplace_back(tree.function(node).name, costs[node]);
      functions.push_back(&tree.function(node));
    }
    // The order of the nodes depends on how the work was shared out.
    std::sort(callees.begin() + (measured.outermost.count() != 0 ? 1 : 0), callees.end(),
              [](const auto& a, const auto& b) { return a.first < b.first; });
    std::stable_sort(callees.begin(), callees.end(),
                     [](const auto& a, const auto& b) { return a.second.time > b.second.time; });
  }
};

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
  const FunctionNames shortened(split.functions);
  Cost rest;
  const auto append_row = [&](std::string_view name, const Cost& cost) {
    append(out, "  {:>11} {:>5.1f}% {:>9}  {}\n", duration_text(cost.time, clock),
           percent(cost.time, split.total), cost.calls, shortened(name));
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
                     identity.place.starts_with("0x") ? "+"
                     : identity.place.empty()         ? ""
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

// Users paste it into a command.
std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/._-+:,=@").find(letter) != std::string::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : printable(text)) letter == '\'' ? word += "'\\''" : word += letter;
  return word + '\'';
}

}  // namespace

std::string count_of_calls(const Measurements& measured, Clock clock) {
  std::string out = calls_text(measured.durations.count(), entries_seen(measured));
  if (measured.incomplete != 0)
    append(out, ", and {} not seen from start to end", measured.incomplete);
  if (measured.uncertain != 0) append(out, ", and {} uncertain", measured.uncertain);
  append(out, ".{}{}", clock == Clock::kReal ? "" : " ", clock_caveat(clock));
  return out;
}

std::string percentiles(const Distribution& durations, Clock clock) {
  std::string out = "min " + duration_text(durations.least(), clock);
  for (const auto& [name, rank] : kPercentiles) {
    append(out, "  {} {}", name, duration_text(durations.percentile(rank), clock));
  }
  return out + "  mean " + duration_text(durations.mean(), clock);
}

std::string as_text(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock,
                    const Explanation* explanation, std::span<const std::string> holders) {
  const Distribution& durations = measured.durations;
  std::string out = fmt::format("{}: {}\n", function, count_of_calls(measured, clock));
  if (!inlined_into.empty()) {
    append(out, "It was also inlined into {}. Those calls are counted only with --inline.\n",
           query::latency::short_list(inlined_into));
  }
  if (durations.count() == 0) {
    append_matches(out, measured, clock);
    return out;
  }

  append(out, "\n  {}\n", percentiles(durations, clock));
  append_matches(out, measured, clock);
  append_histogram(out, durations, clock);
  if (measured.outermost.count() != 0) append_split(out, Split(measured), clock);
  out += "\nSlowest calls\n";
  for (size_t rank = 0; rank < measured.slowest.size(); ++rank) {
    const Call& call = measured.slowest[rank];
    append(out, "  {:>11}  {}{}\n", duration_text(call.duration, clock),
           holders.empty() ? "" : fmt::format("-i {} ", shell_word(holders[rank])),
           options_for(call, clock));
  }
  if (explanation != nullptr) out += causes_as_text(function, *explanation, clock);
  return out;
}

void add_members(IndentedJson& json, std::string_view function, const Measurements& measured,
                 std::span<const std::string> inlined_into, Clock clock,
                 std::span<const std::string> holders) {
  const Distribution& durations = measured.durations;
  const Split split(measured);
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
    add_call(json, call, clock);
    if (!holders.empty()) json.member("recording", holders[&call - measured.slowest.data()]);
  });
}

std::string as_json(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock,
                    const Explanation* explanation) {
  IndentedJson json;
  add_members(json, function, measured, inlined_into, clock, {});
  if (explanation != nullptr) add_causes(json, function, *explanation, clock);
  return json.finish();
}

}  // namespace branchline::output::latency
