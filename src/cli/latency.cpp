#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/duration.h"
#include "cli/output_file.h"
#include "cli/output_name.h"
#include "cli/stack_options.h"
#include "cli/terminal.h"
#include "output/latency/page.h"
#include "output/latency/summary.h"

namespace branchline::cli {
namespace {

using output::Clock;
using query::latency::Choice;
using query::latency::Measurements;

// Options may come before and after it.
std::string parse_function(const Options& options, Arguments arguments) {
  const std::vector<std::string> rest = options.parse(arguments);
  if (rest.empty() || rest[0].empty()) throw UsageError("name a function");
  options.parse_all(arguments.last(rest.size()));
  return printable(rest[0]);
}

// What --above says: one of the three.
struct Threshold {
  std::optional<uint64_t> thousandths;  // of a percentile
  std::optional<uint64_t> nanoseconds;
  std::optional<uint64_t> instructions;

  static Threshold parse(std::string_view text) {
    if (text.ends_with("ins")) {
      return {.instructions = number(trim(text.substr(0, text.size() - 3)), 0, UINT64_MAX)};
    }
    if (!text.starts_with('p')) return {.nanoseconds = parse_duration(text)};
    const size_t point = std::min(text.find('.'), text.size());
    const auto whole = parse_unsigned(text.substr(1, point - 1));
    const auto tenths = point == text.size() ? 0 : parse_unsigned(text.substr(point + 1));
    if (!whole || !tenths || text.size() > point + 2 || *whole < 50 || *whole > 99) {
      throw UsageError("write a percentile from p50 to p99.9");
    }
    return {.thousandths = *whole * 10 + *tenths};
  }

  void check(Clock clock) const {
    if (nanoseconds && clock == Clock::kNone) {
      throw UsageError("--above: the trace has no times; write a percentile, or as in 5000ins");
    }
    if (instructions && clock != Clock::kNone) {
      throw UsageError("--above: the trace has times; write a percentile, or as in 2.5ms");
    }
  }
};

// `rank` is that of --call, or 0.
Choice choose(const Measurements& measured, const Threshold& above, size_t rank) {
  if (rank > measured.slowest.size()) {
    throw Error("--call {}: the trace has only {}", rank, counted(measured.slowest.size(), "call"));
  }
  if (rank != 0) return {.around = measured.slowest[rank - 1]};
  if (above.thousandths) return {.least = measured.outermost.percentile(*above.thousandths)};
  const auto least = above.nanoseconds ? above.nanoseconds : above.instructions;
  return least ? Choice{.least = *least} : Choice::usual(measured);
}

struct Request {
  bool explains = false;
  bool json = false;
  bool html = false;
  std::string path;
  size_t slowest = 5;
  Threshold above;
  size_t rank = 0;

  void add_to(Options& options) {
    constexpr uint64_t kMostListed = 10'000;
    options.flag("explain", "group the slow calls by what they did that the median did not",
                 explains);
    options.value("above", "pNN|DURATION", "explain those calls (default: p99, or 3 times p50)",
                  [this](std::string_view text) {
                    above = Threshold::parse(text);
                    explains = true;
                  });
    options.value("call", "N", "explain only the Nth slowest call", [this](std::string_view text) {
      rank = number(text, 1, kMostListed);
      explains = true;
    });
    options.flag("json", "print one JSON object", json);
    options.flag("html", "write the explanation as one page", [this] { html = explains = true; });
    options.value("o,output", "FILE", "default: - (standard output), or latency.html with --html",
                  path);
    options.value("n,slowest", "N", "list the N slowest calls, also of each cause (default: 5)",
                  [this](std::string_view text) { slowest = number(text, 1, kMostListed); });
  }

  void settle(const Options& options) {
    options.exclude("call", {"above"});
    options.exclude("html", {"json"});
    slowest = std::max(slowest, rank);
    if (path.empty()) path = html ? "latency.html" : "-";
    refuse_misleading_name(path,
                           html   ? Content::kHtml
                           : json ? Content::kJson
                                  : Content::kText,
                           "latency writes text, or else give --json or --html");
  }
};

}  // namespace

int latency_command(Arguments arguments, Warnings& warnings) {
  Options options(
      "usage: branchline latency FUNCTION [OPTIONS]\n\n"
      "Prints how long the calls of a function took, and where the time went.");
  Request request;
  request.add_to(options);
  StackOptions stacks(options);
  const std::string function = parse_function(options, arguments);
  request.settle(options);
  refuse_to_overwrite(request.path, stacks.session_options());
  OutputFile file(request.path);

  query::calls::Walk& walk = stacks.open(warnings);
  request.above.check(walk.clock());
  const size_t slowest = request.slowest;
  std::optional<query::latency::Latency> latency;
  query::latency::Targets targets(function);
  stacks.run(latency, walk.functions(), targets, slowest);
  if (targets.settle_ifuncs(walk)) {
    walk.run([&]() -> query::calls::Observer& {
      return latency.emplace(walk.functions(), targets, slowest);
    });
  }
  latency->finish();
  const std::vector<std::string> inlined_into =
      stacks.detail.inlined ? std::vector<std::string>() : targets.inlined_into();
  if (latency->measurements().matched.empty()) {
    if (!inlined_into.empty()) {
      throw Error("no call of '{}' ran, but it was inlined into {}; give --inline", function,
                  query::latency::short_list(inlined_into));
    }
    throw query::latency::no_function_ran(function, targets.names_near(), !stacks.detail.inlined);
  }
  if (const uint64_t uncertain = latency->measurements().uncertain; uncertain != 0) {
    warnings.add(
        fmt::format("{} left out: trace cannot tell which stack went on",
                    uncertain == 1 ? "1 call is" : fmt::format("{} calls are", uncertain)));
  }

  const Measurements& measured = latency->measurements();
  std::optional<query::latency::Explanation> explanation;
  if (request.explains) {
    Choice choice = choose(measured, request.above, request.rank);
    choice.examples = slowest;
    explanation = query::latency::explain(stacks.session(), walk, targets, measured, choice);
    query::latency::add_marks(stacks.session(), *explanation);
    hide_progress();
  }
  const auto* explained = explanation ? &*explanation : nullptr;
  file.write(
      request.html
          ? output::latency::as_page(function, stacks.input(), measured, *explanation, walk.clock())
      : request.json
          ? output::latency::as_json(function, measured, inlined_into, walk.clock(), explained)
          : output::latency::as_text(function, measured, inlined_into, walk.clock(), explained));
  file.publish();
  if (request.path != "-") print_message(fmt::format("wrote {}", request.path));
  return 0;
}

}  // namespace branchline::cli
