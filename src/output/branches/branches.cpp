#include "output/branches/branches.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/text.h"
#include "base/wording.h"
#include "output/json.h"
#include "output/table.h"

namespace branchline::output::branches {
namespace {

using query::code::Branches;

constexpr std::string_view kModel =
    "Misses are a model's, not the processor's: a two-bit counter for each history of the "
    "branch's\n"
    "last 8 outcomes, which also learns fixed trip counts. It does not look at other branches.\n";

std::string_view pattern_name(const Branches::Conditional& branch) {
  constexpr std::array<std::string_view, 7> kNames = {"one-way", "few",   "alternating", "regular",
                                                      "biased",  "mixed", "random"};
  return kNames[static_cast<size_t>(branch.pattern())];
}

struct TripSummary {
  explicit TripSummary(const query::code::Patterns::Trips& trips) {
    uint64_t sum = 0;
    for (const auto& [length, count] : trips) {
      entries += count;
      sum += length * count;
    }
    if (entries == 0) return;
    least = trips.begin()->first;
    most = trips.rbegin()->first;
    mean = static_cast<double>(sum) / static_cast<double>(entries);
    uint64_t passed = 0;
    for (auto next = trips.begin(); 2 * passed < entries; passed += next++->second) {
      median = next->first;
    }
  }

  uint64_t entries = 0;
  std::optional<uint64_t> least;
  std::optional<uint64_t> median;
  std::optional<uint64_t> most;
  std::optional<double> mean;
};

std::string share(uint64_t part, uint64_t whole) {
  return fmt::format("{:.1f}%", percent(part, whole));
}

std::string source_text(const Branches::Site& site) {
  constexpr size_t kLongest = 60;
  if (site.file.empty()) return "";
  return fmt::format("{}:{}  {}", query::code::base_name(site.file), site.line,
                     cut(trim(site.source.value_or("")), kLongest));
}

void add_conditional(const Branches::Conditional& branch, TableRows& rows) {
  const uint64_t count = branch.taken + branch.not_taken;
  rows.push_back({std::to_string(count), share(branch.taken, count), std::to_string(branch.misses),
                  share(branch.misses, count), std::string(pattern_name(branch)), branch.site.name,
                  source_text(branch.site)});
}

void add_loop(const Branches::Repetition& loop, TableRows& rows) {
  const TripSummary trips(loop.trips);
  const auto text = [](std::optional<uint64_t> count) {
    return count ? std::to_string(*count) : "-";
  };
  rows.push_back({std::to_string(loop.iterations), std::to_string(trips.entries), text(trips.least),
                  text(trips.median), trips.mean ? fmt::format("{:.1f}", *trips.mean) : "-",
                  text(trips.most), loop.site.name, source_text(loop.site)});
}

void add_indirect(const Branches::Indirect& branch, TableRows& rows) {
  constexpr size_t kMostTargets = 5;
  rows.push_back({std::to_string(branch.count), share(branch.changes, branch.count),
                  branch.is_call ? "call" : "jump", branch.site.name, source_text(branch.site)});
  for (size_t i = 0; i < std::min(branch.targets.size(), kMostTargets); ++i) {
    const auto& [name, count] = branch.targets[i];
    rows.push_back({"", "", "", fmt::format("{:>7} to {}", share(count, branch.count), name)});
  }
  if (branch.targets.size() > kMostTargets) {
    rows.push_back(
        {"", "", "", fmt::format("  and {} more", branch.targets.size() - kMostTargets)});
  }
}

void write_site(IndentedJson& json, const Branches::Site& site) {
  json.member("function", site.function);
  json.member("binary", site.binary);
  json.member("address", fmt::format("{:#x}", site.address));
  json.member("file", if_known(!site.file.empty(), site.file));
  json.member("line", if_known(!site.file.empty(), site.line));
  json.member("text", site.source);
}

}  // namespace

std::string as_text(const Branches& branches) {
  std::string out;
  append_ranking(out, "Conditional branches, by misses", branches.conditionals, ">>>><f<",
                 {{"Count", "Taken", "Misses", "Rate", "Pattern", "Branch", "Source"}},
                 add_conditional);
  append_ranking(out, "Loops, and their trips from entry to exit", branches.loops, ">>>>>>f<",
                 {{"Iterations", "Entries", "Min", "Median", "Mean", "Max", "Branch", "Source"}},
                 add_loop);
  append_ranking(out, "Indirect calls and jumps, by changes of target", branches.indirects, ">><f<",
                 {{"Count", "Changes", "Kind", "Branch", "Source"}}, add_indirect);
  if (out.empty()) return "No conditional or indirect branch ran.\n";
  if (branches.conditionals.size != 0) out.append("\n").append(kModel);
  return out;
}

std::string as_json(const Branches& branches) {
  IndentedJson json;
  json.objects("branches", branches.conditionals.first, [&](const Branches::Conditional& branch) {
    write_site(json, branch.site);
    json.member("taken", branch.taken);
    json.member("not_taken", branch.not_taken);
    json.member("changes", branch.changes);
    json.member("misses", branch.misses);
    json.member("pattern", pattern_name(branch));
  });
  json.objects("loops", branches.loops.first, [&](const Branches::Repetition& loop) {
    const TripSummary trips(loop.trips);
    write_site(json, loop.site);
    json.member("header", fmt::format("{:#x}", loop.header));
    json.member("iterations", loop.iterations);
    json.member("entries", trips.entries);
    json.member("min", trips.least);
    json.member("median", trips.median);
    json.member("mean", trips.mean);
    json.member("max", trips.most);
    json.objects("histogram", loop.trips, [&](const auto& bar) {
      json.member("trips", bar.first);
      json.member("entries", bar.second);
    });
  });
  json.objects("indirect", branches.indirects.first, [&](const Branches::Indirect& branch) {
    write_site(json, branch.site);
    json.member("kind", branch.is_call ? "call" : "jump");
    json.member("count", branch.count);
    json.member("changes", branch.changes);
    json.objects("targets", branch.targets, [&](const query::code::Target& target) {
      json.member("target", target.name);
      json.member("count", target.count);
    });
  });
  return json.finish();
}

}  // namespace branchline::output::branches
