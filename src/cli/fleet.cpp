#include <algorithm>

#include "base/error.h"
#include "base/input_watch.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/fleet/runners.h"
#include "cli/fleet/witnesses.h"
#include "cli/output_file.h"
#include "cli/terminal.h"
#include "output/flame/flame.h"
#include "output/latency/builds.h"

namespace branchline::cli {
namespace {

using query::fleet::Answer;
using query::fleet::Total;

constexpr int kSomeWereSkipped = 3;

// Those of most recordings come first.
void pass_on_warnings(const Total& total, bool is_verbose, Warnings& warnings) {
  constexpr size_t kMostShown = 10;
  std::vector<std::pair<std::string, uint64_t>> ranked(total.warnings.begin(),
                                                       total.warnings.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& one) { return one.second; });
  const size_t shown = is_verbose ? ranked.size() : std::min(ranked.size(), kMostShown);
  for (const auto& [text, count] : std::span(ranked).first(shown)) {
    warnings.add(count == 1 ? text : fmt::format("{} ({} recordings)", text, count));
  }
  if (shown != ranked.size()) {
    warnings.add(fmt::format("and {} more; --verbose prints all", ranked.size() - shown));
  }
}

void list_skipped(const Total& total) {
  for (const auto& [path, text] : total.skipped) {
    std::string_view reason = text;
    if (reason.starts_with(path + ':') || reason.starts_with(path + ' ')) {
      reason = trim(reason.substr(path.size() + 1));
    }
    print_message(fmt::format("skipped {}: {}", path, reason));
  }
}

void write_fleet_profile(fleet::Request& request, Answer& answer,
                         output::profile::Binaries& binaries, Warnings& warnings) {
  for (const output::profile::Target& target : binaries.named()) {
    if (!answer.counts.has(target.build())) throw Error("{} ran in no recording", target.name());
  }
  fleet::consult_witnesses(answer, request.session_options(), binaries);
  request.profile->write(std::move(answer.counts), binaries, request.session_options(), warnings);
}

void write_fleet_flame(const fleet::Request& request, const Answer& answer, output::Clock clock,
                       OutputFile& file) {
  using query::Weight;
  const bool has_times = clock != output::Clock::kNone;
  const query::fleet::NamedStacks stacks(
      answer.stacks, request.weight.value_or(has_times ? Weight::kTime : Weight::kInstructions),
      request.reverses);
  const auto write = [&file](std::string_view text) { file.write(text); };
  request.folded
      ? output::flame::write_folded(stacks.weights, nullptr, write)
      : output::flame::write_html(stacks.weights, nullptr, "Fleet",
                                  counted(answer.recordings.size(), "recording"), clock, write);
  if (request.weight != Weight::kInstructions && clock != output::Clock::kReal) {
    print_message(output::clock_caveat(clock));
  }
}

void write_fleet_latency(const fleet::Request& request, const Answer& answer, output::Clock clock,
                         OutputFile& file) {
  const std::string& function = request.latency.function;
  if (answer.latencies.builds.empty()) {
    throw query::latency::no_function_ran(function, answer.latencies.names_near, !request.inlined);
  }
  const auto render =
      request.json ? output::latency::builds_as_json : output::latency::builds_as_text;
  file.write(render(function, answer.latencies, clock));
}

query::fleet::Found checked_recordings(const fleet::Request& request) {
  if (request.names.empty()) throw UsageError("name some recordings, or a folder of them");
  query::SessionOptions inputs = request.session_options();
  inputs.source.path.clear();
  refuse_to_overwrite(request.output, inputs);
  if (request.kind == fleet::Request::Kind::kProfile) request.profile->check(request.output);
  query::fleet::Found found = query::fleet::find_recordings(request.names);
  for (const auto& recording : found.recordings)
    refuse_to_overwrite(request.output, recording.path);
  for (const auto& [archive, recording] : found.archived)
    refuse_to_overwrite(request.output, recording.path);
  return found;
}

}  // namespace

int fleet_command(Arguments arguments, Warnings& warnings) {
  using Kind = fleet::Request::Kind;
  fleet::Request request(arguments);
  query::fleet::Found found = checked_recordings(request);
  if (found.repeated != 0) {
    warnings.add(fmt::format("{} led to a recording that was named already; each counts once",
                             counted(found.repeated, "path")));
  }
  if (!found.unlike_archives.empty()) {
    warnings.add(
        fmt::format("{}: not an archive of the whole recording that lies beside it, so both count",
                    query::latency::short_list(found.unlike_archives)));
  }
  const symbols::Finder checks_paths(request.session_options().images);
  output::profile::Binaries binaries(request.profile->binaries());
  std::optional<OutputFile> file;
  if (request.kind == Kind::kProfile) {
    request.profile->open(request.output, binaries);
  } else {
    file.emplace(request.output);
  }

  const auto run = request.scheduler.empty() ? fleet::run_here : fleet::run_on_dask;
  auto [total, tasks] =
      found.recordings.empty() ? fleet::Outcome() : run(request, found.recordings);
  std::vector<query::fleet::Recording> originals;
  for (const auto& [archive, recording] : found.archived) {
    if (total.skipped.contains(archive)) originals.push_back(recording);
  }
  if (!originals.empty()) total.add(run(request, originals).total);
  for (const std::string& path : total.files_read) InputWatch::note_input(path);
  total.skipped.merge(found.missing);
  const output::Clock clock = total.answers.empty() ? output::Clock::kNone : total.settle_clock();
  total.skip_stripped();
  pass_on_warnings(total, request.is_verbose, warnings);
  list_skipped(total);
  if (total.answers.empty()) throw Error("no recording could be used");

  Answer& answer = total.answers.at(clock);
  if (request.kind == Kind::kProfile) write_fleet_profile(request, answer, binaries, warnings);
  if (request.kind == Kind::kFlame) write_fleet_flame(request, answer, clock, *file);
  if (request.kind == Kind::kLatency) write_fleet_latency(request, answer, clock, *file);
  if (file) file->publish();
  if (file && request.output != "-") print_message("wrote " + request.output);
  print_message(fmt::format("added up {}, skipped {}, reused {}",
                            counted(answer.recordings.size(), "recording"), total.skipped.size(),
                            counted(total.reused, "earlier result")));
  if (request.shows_statistics) {
    fmt::print(stderr, "tasks: {}\nresult bytes: {}\nmerge nanoseconds: {}\n", tasks,
               total.result_bytes, total.merge_nanoseconds);
  }
  return total.skipped.empty() ? 0 : kSomeWereSkipped;
}

}  // namespace branchline::cli
