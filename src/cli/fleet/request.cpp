#include "cli/fleet/request.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/text.h"
#include "cli/output_name.h"
#include "cli/weight.h"
#include "query/suitability.h"

namespace branchline::cli::fleet {
namespace {

constexpr std::string_view kFleetUsage =
    "usage: branchline fleet --format FORMAT (--binary FILE | --all) [OPTIONS] RECORDINGS...\n"
    "       branchline fleet --flame [OPTIONS] RECORDINGS...\n"
    "       branchline fleet --latency FUNCTION [OPTIONS] RECORDINGS...\n\n"
    "Makes one profile, flame graph or latency distribution from many recordings: files,\n"
    "archives, folders and quoted patterns. The exit status is 3 if some were skipped.\n\n";

// These say where the work is done, or how the total is written.
constexpr std::array<std::string_view, 13> kOfNoConsequence = {
    "cache",    "flame",  "folded",  "force",     "format", "jobs",   "json",
    "no-cache", "output", "reverse", "scheduler", "stats",  "verbose"};

std::string_view option_in(std::string_view word) { return word.substr(2, word.find('=') - 2); }

bool is_option(std::string_view word) { return word.size() > 1 && word.starts_with('-'); }

}  // namespace

Request::Request(Arguments arguments)
    : options_(std::string(kFleetUsage) + ProfileOptions::formats_help()) {
  add_options();
  parse(arguments);
  settle();
}

void Request::add_options() {
  constexpr uint64_t kMostListed = 10'000;
  const auto needed = [](std::string& target) {
    return [&target](std::string_view text) {
      if (text.empty()) throw UsageError("the value is empty");
      target = text;
    };
  };
  options_.value("o,output", "FILE", "default: - (standard output), or flame.html", output);
  profile.emplace(options_);
  options_.flag("flame", "draw a flame graph", [this] { kind = Kind::kFlame; });
  options_.flag("folded", "for --flame: lines of 'a;b;c WEIGHT' in place of HTML", folded);
  options_.value("weight", "time|wall|instructions", "for --flame (default: time, if there is any)",
                 [this](std::string_view text) { weight = weight_named(text); });
  options_.flag("reverse", "for --flame: start from the innermost frames", reverses);
  options_.value("latency", "FUNCTION", "measure this function's calls", needed(latency.function));
  options_.value("n,slowest", "N", "for --latency: list the N slowest calls (default: 5)",
                 [this](std::string_view text) { latency.slowest = number(text, 1, kMostListed); });
  options_.flag("json", "for --latency: print one JSON object", json);
  options_.flag("inline", "for --flame and --latency: add inlined frames from DWARF", inlined);
  options_.value("scheduler", "ADDRESS", "run on this Dask cluster, as tcp://HOST:8786",
                 needed(scheduler));
  options_.value("cache", "DIR", "keep each recording's result here (default: your cache folder)",
                 needed(cache));
  options_.flag("no-cache", "neither reuse results nor keep them", [this] { has_cache = false; });
  options_.flag("v,verbose", "print all warnings", is_verbose);

  decoding_.emplace(options_, "");
  options_.remove({"input", "raw-pt", "image", "cpuid", "stats"});
  options_.flag("stats", "print figures about the tasks on standard error", shows_statistics);
}

// Options may come between the recordings.
void Request::parse(Arguments arguments) {
  for (;;) {
    size_t next = arguments.size() - options_.parse(arguments).size();
    const bool has_ended = arguments[next - 1] == std::string_view("--");
    for (; next < arguments.size() && (has_ended || !is_option(arguments[next])); ++next) {
      names.emplace_back(arguments[next]);
    }
    if (next == arguments.size()) return;
    arguments = arguments.subspan(next - 1);
  }
}

void Request::settle() {
  options_.exclude("flame", {"latency"});
  options_.exclude("cache", {"no-cache"});
  if (!latency.function.empty()) kind = Kind::kLatency;
  latency.function = printable(latency.function);
  latency.inlined = inlined;

  const auto allow = [this](bool is_allowed, std::initializer_list<std::string_view> options,
                            std::string_view with) {
    for (const std::string_view option : options) {
      if (!is_allowed && has(option)) throw UsageError("--{} goes with {}", option, with);
    }
  };
  allow(kind == Kind::kFlame, {"folded", "weight", "reverse"}, "--flame");
  allow(kind == Kind::kLatency, {"slowest", "json"}, "--latency");
  allow(kind != Kind::kProfile, {"inline"}, "--flame or --latency");
  if (profile->is_given() != (kind == Kind::kProfile)) {
    throw UsageError("ask for one of a profile (--format), --flame and --latency");
  }

  // These would fail alike for each recording.
  const query::SessionOptions session = session_options();
  query::parse_time_ranges(session.times, [] { return query::TimeRange{1, UINT32_MAX}; });
  query::require_lasting_files(session.images);

  if (output.empty()) output = kind == Kind::kFlame && !folded ? "flame.html" : "-";
  if (kind == Kind::kFlame) {
    refuse_misleading_name(output, folded ? Content::kText : Content::kHtml,
                           "--flame writes HTML, or text with --folded");
  } else if (kind == Kind::kLatency) {
    refuse_misleading_name(output, json ? Content::kJson : Content::kText,
                           "--latency writes text, or else give --json");
  }
}

bool Request::has(std::string_view option) const {
  return std::ranges::find(words(), option, option_in) != words().end();
}

// An option counts unless it is known not to, so that a new one cannot make results stale.
uint64_t Request::question() const {
  Fingerprint print;
  print.add(static_cast<uint64_t>(kind));
  for (const std::string& word : words()) {
    if (std::ranges::count(kOfNoConsequence, option_in(word)) == 0) print.add(word);
  }
  return print.value();
}

}  // namespace branchline::cli::fleet
