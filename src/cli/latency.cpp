#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/stack_options.h"
#include "cli/terminal.h"
#include "output/latency/summary.h"

namespace branchline::cli {
namespace {

// Options may come before and after it.
std::string parse_function(const Options& options, Arguments arguments) {
  const std::vector<std::string> rest = options.parse(arguments);
  if (rest.empty() || rest[0].empty()) throw UsageError("name a function");
  options.parse_all(arguments.last(rest.size()));
  return printable(rest[0]);
}

}  // namespace

int latency_command(Arguments arguments, Warnings& warnings) {
  bool explains = false;
  bool json = false;
  size_t slowest = 5;
  Options options(
      "usage: branchline latency FUNCTION [OPTIONS]\n\n"
      "Prints how long the calls of a function took, and where the time went.");
  options.flag("explain", "show how the slowest call differs from the others", explains);
  options.flag("json", "print one JSON object", json);
  options.value("n,slowest", "N", "list the N slowest calls (default: 5)",
                [&](std::string_view text) { slowest = number(text, 1, 10'000); });
  StackOptions stacks(options);
  const std::string function = parse_function(options, arguments);

  query::calls::Walk& walk = stacks.open(warnings);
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
                  output::latency::short_list(inlined_into));
    }
    const std::vector<std::string> near = targets.names_near();
    throw Error(
        "no function '{}' ran{}{}{}", function,
        stacks.detail.inlined ? "" : " (if it was inlined, build with -g and give --inline)",
        near.empty() ? "" : "; the nearest names are: ", output::latency::short_list(near));
  }
  if (const uint64_t uncertain = latency->measurements().uncertain; uncertain != 0) {
    warnings.add(
        fmt::format("{} left out: trace cannot tell which stack went on",
                    uncertain == 1 ? "1 call is" : fmt::format("{} calls are", uncertain)));
  }
  const auto render = json ? output::latency::as_json : output::latency::as_text;
  write_output(render(function, latency->measurements(), inlined_into, walk.clock(), explains));
  return 0;
}

}  // namespace branchline::cli
