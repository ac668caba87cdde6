#include "output/diff/diff.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "cli/code_options.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace branchline::cli {
namespace {

using query::diff::Both;
using query::diff::Figures;

// Options may come before, between and after them.
std::vector<std::string> parse_names(const Options& options, Arguments arguments) {
  std::vector<std::string> names;
  for (auto rest = options.parse(arguments); !rest.empty(); rest = options.parse(arguments)) {
    names.push_back(rest[0]);
    arguments = arguments.last(rest.size());
  }
  return names;
}

query::diff::Measure measure_named(std::string_view name) {
  if (name == "instructions") return &Figures::instructions;
  if (name == "time") return &Figures::time;
  if (name == "calls") return &Figures::calls;
  throw UsageError("write instructions, time or calls");
}

}  // namespace

int diff_command(Arguments arguments, Warnings& warnings) {
  constexpr size_t kUsualLimit = 10;
  constexpr size_t kJsonLimit = 1000;
  bool json = false;
  std::optional<size_t> limit;
  query::diff::Measure measure = &Figures::instructions;
  query::code::SourcePrefix prefix;
  Options options(
      "usage: branchline diff [BEFORE [AFTER]] [OPTIONS]\n\n"
      "Prints what changed between two recordings, by function, call path and source line.\n"
      "They are perf.data.old and perf.data unless others are named.");
  options.flag("json", "print one JSON object", json);
  options.value("n,limit", "N", "list N of each kind (default: 10, or 1000 with --json)",
                [&](std::string_view text) { limit = number(text, 1, UINT32_MAX); });
  options.value("s,sort", "instructions|time|calls",
                "whose change comes first (default: the first)",
                [&](std::string_view text) { measure = measure_named(text); });
  add_source_options(options, prefix);
  DecodeOptions decoding(options, "");
  std::vector<std::string> names = parse_names(options, arguments);
  check_source_options(prefix);
  if (names.size() + decoding.inputs().size() > 2) throw UsageError("name two recordings");
  query::SessionOptions settings = decoding.session_options();
  if (names.empty()) names.emplace_back("perf.data.old");
  if (names.size() == 1) names.push_back(settings.source.path);
  if (names[0] == "-" && names[1] == "-") throw UsageError("only one can be standard input");

  // Both are opened first, so that a wrong name is told at once.
  Both<std::optional<query::Session>> sessions;
  Both<output::diff::Input> inputs;
  for (size_t side = 0; side < sessions.size(); ++side) {
    settings.source.path = names[side];
    inputs[side] = {names[side],
                    query::calls::clock_of(sessions[side].emplace(settings, warnings).source())};
    if (measure == &Figures::time && inputs[side].clock == output::Clock::kNone) {
      throw Error("{}: the trace has no times to sort by", names[side]);
    }
  }
  Both<std::optional<query::diff::Side>> sides;
  for (size_t side = 0; side < sides.size(); ++side) {
    decoding.conclude(*sessions[side], sides[side].emplace(*sessions[side], prefix).statistics);
  }
  const query::diff::Diff diff = query::diff::compare(
      *sides[0], *sides[1], measure, limit.value_or(json ? kJsonLimit : kUsualLimit));
  write_output(json ? output::diff::as_json(diff, inputs) : output::diff::as_text(diff, inputs));
  return 0;
}

}  // namespace branchline::cli
