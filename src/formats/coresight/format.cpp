#include "formats/coresight/format.h"

#include <memory>
#include <utility>

#include "formats/coresight/description.h"
#include "formats/coresight/description_text.h"
#include "formats/coresight/etm/frames.h"
#include "formats/coresight/fragments.h"

namespace branchline::formats::coresight {
namespace {

input::FoundTrace found_in(CoreSight fragments, const input::SourceOptions& options,
                           Warnings& warnings) {
  const auto own = std::make_shared<const CoreSight>(std::move(fragments));
  input::FoundTrace found;
  found.list_packets = [own](Bytes buffer, std::string& out, const auto& line_done) {
    list_coresight(*own, buffer, out, line_done);
  };
  if (options.decode) {
    found.source = open_coresight(*own, options.ignore_time, warnings, options.jobs);
  }
  return found;
}

input::FoundTrace open(const perfdata::Recording& recording, const input::Survey& survey,
                       const input::SourceOptions& options, Warnings& warnings) {
  const CoreSightInfo info = read_coresight_info(survey.info->words);
  // A dump goes on without packets if the description is unreadable.
  if (!options.decode && !info.problem.empty()) return {};
  input::FoundTrace found = found_in(
      read_coresight(recording, survey, options.trusts_timestamps, warnings), options, warnings);
  if (found.source) found.source->is_partial = info.is_snapshot;
  return found;
}

std::optional<input::FoundTrace> open_snapshot(const input::SourceOptions& options,
                                               history::History& history, Warnings& warnings) {
  if (options.raw || !is_snapshot(options.path)) return std::nullopt;
  return found_in(read_snapshot(options.path, history, warnings), options, warnings);
}

std::vector<std::string> standalone_files(const std::string& path) {
  return is_snapshot(path) ? snapshot_files(path) : std::vector<std::string>();
}

// The description starts with its version, and then has the type in a word's upper half.
uint64_t pmu_type(input::Description words) { return words.size() > 1 ? words[1] >> 32 : words[0]; }

std::string_view machine(input::Description words) {
  const auto cpus = read_coresight_info(words).cpus;
  return !cpus.empty() && cpus[0].magic == CoreSightInfo::kEtm3 ? "arm" : "aarch64";
}

uint64_t aux_unit(uint64_t flags) { return (flags & kUnframedFlag) != 0 ? 1 : etm::kFrameSize; }

}  // namespace

constinit const input::Format kFormat = {
    .type = perfdata::AuxtraceType::kCoreSight,
    .architecture = files::Origin::Architecture::kArm,
    .open = open,
    .open_standalone = open_snapshot,
    .standalone_files = standalone_files,
    .append_description = append_description,
    .pmu_type = pmu_type,
    .machine = machine,
    .ends_at_last_instruction = true,
    .advice = {.for_overflows = "record less: -e cs_etm/timestamp=0/u, or an address --filter",
               .for_times = "record with -e cs_etm/timestamp/u on whole CPUs (-C)"},
    .in_perf = {.flushes_branch_stacks = true, .aux_unit = aux_unit},
};

}  // namespace branchline::formats::coresight
