#include "formats/bts/format.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "formats/bts/protocol.h"
#include "input/streams.h"

namespace branchline::formats::bts {
namespace {

// The words of the AUXTRACE_INFO record.
enum Word : uint8_t { kPmuType, kTimeShift, kTimeMultiplier, kTimeZero, kHasZero, kSnapshotMode };

// Branches have no times, but each buffer has that of its reading. perf decodes it ahead of the
// first record from that time on, unless its thread exits before.
void place_among_records(trace::Stream& stream, const input::Survey& survey,
                         const input::TraceSource& source) {
  history::Moment earliest = 0;
  for (trace::Span& span : stream.spans) {
    const auto is_earlier = [&](input::Survey::Instant record) {
      return record.time == 0 || source.scale.ticks_at(record.time) < span.reference;
    };
    const auto next =
        std::partition_point(survey.sideband.begin(), survey.sideband.end(), is_earlier);
    if (next != survey.sideband.end()) span.moment = std::min(span.moment, next->moment);
    span.moment = earliest = std::max(span.moment, earliest);
  }
}

input::TraceSource read_source(const perfdata::Recording& recording, const input::Survey& survey) {
  const std::vector<uint64_t>& info = survey.info->words;
  if (info.size() <= kSnapshotMode || info[kTimeShift] >= 64) {
    throw file_error(recording.name(), survey.info->offset, "the Intel BTS description is damaged");
  }
  input::TraceSource source{.content = input::TraceSource::Content::kBranches};
  source.event = input::traced_event(recording, survey, info[kPmuType], "Intel BTS");
  source.scale = {info[kTimeShift], std::max<uint32_t>(info[kTimeMultiplier], 1), info[kTimeZero]};
  source.is_partial = info[kSnapshotMode] != 0;
  source.lost_data_code = trace::ErrorCode::kLostBranches;

  // Nothing tells whether branches were lost between two buffers, so none continues another.
  const auto new_part = [&](Bytes earlier, Bytes later) {
    const bool may_repeat = info[kSnapshotMode] != 0;
    return std::pair(may_repeat ? remove_overlap(earlier, later) : later, false);
  };
  source.streams = input::build_streams(survey, source, {.remove_overlap = new_part});
  for (trace::Stream& stream : source.streams) place_among_records(stream, survey, source);
  source.protocol = make_protocol(source.kernel_start);
  return source;
}

input::FoundTrace open(const perfdata::Recording& recording, const input::Survey& survey,
                       const input::SourceOptions& options, Warnings& /*warnings*/) {
  input::FoundTrace found{.list_packets = list_records};
  if (options.decode) found.source = read_source(recording, survey);
  return found;
}

void append_description(std::string& out, input::Description words, bool /*swapped*/) {
  static constexpr std::array kLabels = {"PMU Type",  "Time Shift",    "Time Muliplier",
                                         "Time Zero", "Cap Time Zero", "Snapshot mode"};
  for (size_t i = 0; i < std::min(words.size(), kLabels.size()); ++i) {
    append(out, "  {:<19}{}\n", kLabels[i], words[i]);
  }
}

}  // namespace

constinit const input::Format kFormat = {
    .type = perfdata::AuxtraceType::kIntelBts,
    .architecture = files::Origin::Architecture::kX86,
    .open = open,
    .append_description = append_description,
};

}  // namespace branchline::formats::bts
