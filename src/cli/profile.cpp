#include <map>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/profile_options.h"

namespace branchline::cli {
namespace {

using output::profile::Binaries;
using output::profile::CountSet;

constexpr std::string_view kProfileUsage =
    "usage: branchline profile --binary FILE --format FORMAT [-i FILE]... [-o FILE]\n"
    "       branchline profile --all --format FORMAT [-i FILE]... -o DIR\n\n"
    "Counts what ran, from trace, from samples of branches, or from counts that it has stored.\n"
    "Repeat -i to add up several inputs.\n\n";

// Each weight, by the number of the first input that it is for.
using Weights = std::map<size_t, uint64_t>;

CountSet add_up_inputs(const DecodeOptions& decoding, const Weights& weights,
                       const output::profile::GatherOptions& options, Binaries& binaries,
                       Warnings& warnings) {
  query::SessionOptions input = decoding.session_options();
  const std::vector<std::string> paths =
      decoding.inputs().empty() ? std::vector{input.source.path} : decoding.inputs();
  CountSet all;
  for (size_t index = 0; index < paths.size(); ++index) {
    input.source.path = paths[index];
    auto [counts, problems, statistics] = gather(input, options, binaries, warnings);
    decoding.print_statistics(statistics);
    counts.multiply(std::prev(weights.upper_bound(index))->second);
    all.add(std::move(counts));
    for (const auto& [build, problem] : problems) {
      const bool has_none = binaries.takes_all() ? all.empty() : !all.has(build);
      if (has_none && index + 1 == paths.size()) throw Error("{}", problem);
      warnings.add(problem);
    }
  }
  return all;
}

}  // namespace

int profile_command(Arguments arguments, Warnings& warnings) {
  constexpr uint64_t kLargestWeight = 1'000'000'000;
  std::string output = "-";
  Options options(std::string(kProfileUsage) + ProfileOptions::formats_help());
  ProfileOptions profile(options);
  options.value("o,output", "FILE", "the profile, or a folder of them (default: standard output)",
                output);
  DecodeOptions decoding(options, "");
  Weights weights;
  options.value(
      "weight", "N", "count the inputs that follow N times (default: 1)",
      [&](std::string_view text) {
        if (!weights.emplace(decoding.inputs().size(), number(text, 1, kLargestWeight)).second)
          throw UsageError("no input lies between two weights");
      });
  for (const char* name : {"input", "raw-pt", "weight"}) options.repeatable(name);
  options.parse_all(arguments);
  if (!decoding.inputs().empty() && weights.contains(decoding.inputs().size())) {
    throw UsageError("--weight is for the inputs that follow it, and none does");
  }
  weights.emplace(0, 1);
  profile.check(output);
  refuse_to_overwrite(output, decoding.session_options());
  for (const std::string& input : decoding.inputs()) refuse_to_overwrite(output, input);

  Binaries binaries(profile.binaries());
  profile.open(output, binaries);
  profile.write(add_up_inputs(decoding, weights, profile.gather_options(), binaries, warnings),
                binaries, decoding.session_options(), warnings);
  return 0;
}

}  // namespace branchline::cli
