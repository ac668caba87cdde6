#include "base/error.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/output_name.h"
#include "cli/stack_options.h"
#include "cli/terminal.h"
#include "output/timeline/formats.h"

namespace branchline::cli {
namespace {

using output::Clock;
using query::Slices;

uint64_t parse_size(std::string_view text) {
  constexpr uint64_t kLeast = 4 << 10;
  constexpr uint64_t kMost = uint64_t{4} << 30;
  const uint64_t size = byte_count(text);
  if (size < kLeast || size > kMost) throw UsageError("give a size from 4K to 4G");
  return size;
}

void describe_merging(const Slices& slices, Clock clock) {
  const auto [start, end] = slices.window_of_interest();
  print_message(fmt::format(
      "to fit --max-size, calls shorter than {} were merged ({} slices for {} calls); for full "
      "detail, {}",
      output::duration_text(slices.threshold(), clock), slices.size(), slices.calls(),
      clock == Clock::kNone ? "raise it"
                            : "export a window such as --time " + output::window_text(start, end)));
}

}  // namespace

int timeline_command(Arguments arguments, Warnings& warnings) {
  std::string path;
  std::string format;
  uint64_t budget = 32 << 20;
  Options options(
      "usage: branchline timeline [OPTIONS]\n\n"
      "Writes a slice for each call, to open in ui.perfetto.dev or speedscope.app.");
  options.value("o,output", "FILE",
                "default: timeline.pftrace or timeline.json; - is standard output", path);
  options.value("format", "perfetto|speedscope", "default: speedscope if FILE ends in .json",
                [&](std::string_view text) {
                  if (text != "perfetto" && text != "speedscope") {
                    throw UsageError("write perfetto or speedscope");
                  }
                  format = text;
                });
  options.value("max-size", "BYTES", "merge short calls to stay within this (default: 32M)",
                [&](std::string_view text) { budget = parse_size(text); });
  StackOptions stacks(options);
  options.parse_all(arguments);
  const bool speedscope = format.empty() ? path.ends_with(".json") : format == "speedscope";
  if (path.empty()) path = speedscope ? "timeline.json" : "timeline.pftrace";
  if (format.empty()) {
    refuse_misleading_name(path, speedscope ? Content::kJson : Content::kPerfetto,
                           "timeline writes .pftrace or .json, or any name with --format");
  }
  if (!speedscope) refuse_terminal(path);
  refuse_to_overwrite(path, stacks.session_options());
  OutputFile file(path);

  const Clock clock = stacks.open(warnings).clock();
  std::optional<Slices> slices;
  stacks.run(slices, budget / output::timeline::kSliceBytes / (speedscope ? 2 : 1));

  const auto encode = speedscope ? output::timeline::to_speedscope : output::timeline::to_perfetto;
  std::string bytes = encode(*slices, clock);
  for (bool shrinks = true; bytes.size() > budget && shrinks; bytes = encode(*slices, clock)) {
    shrinks = slices->shrink_to(slices->size() * budget / bytes.size());
  }
  if (bytes.size() > budget) warnings.add("there are too many threads to fit --max-size");
  file.write(bytes);
  file.publish();
  if (path != "-") {
    print_message(fmt::format("wrote {} to {}", counted(slices->size(), "slice"), path));
  }
  if (slices->size() != slices->calls()) describe_merging(*slices, clock);
  if (clock != Clock::kReal) print_message(output::clock_caveat(clock));
  return 0;
}

}  // namespace branchline::cli
