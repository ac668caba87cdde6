#include "engine/bts.h"

#include <algorithm>

#include "base/error.h"
#include "decode/bts/protocol.h"
#include "engine/streams.h"

namespace branchline::engine {
namespace {

// The words of the AUXTRACE_INFO record.
enum Word : uint8_t { kPmuType, kTimeShift, kTimeMultiplier, kTimeZero, kHasZero, kSnapshotMode };

// Branches have no times, but each buffer has that of its reading. perf decodes it ahead of the
// first record from that time on, unless its thread exits before.
void place_among_records(trace::Stream& stream, const Survey& survey, const TraceSource& source) {
  history::Moment earliest = 0;
  for (trace::Span& span : stream.spans) {
    const auto is_earlier = [&](Survey::Instant record) {
      return record.time == 0 || source.ticks_at(record.time) < span.reference;
    };
    const auto next =
        std::partition_point(survey.sideband.begin(), survey.sideband.end(), is_earlier);
    if (next != survey.sideband.end()) span.moment = std::min(span.moment, next->moment);
    span.moment = earliest = std::max(span.moment, earliest);
  }
}

}  // namespace

TraceSource open_bts(const perfdata::Recording& recording, const Survey& survey) {
  const std::vector<uint64_t>& info = survey.info->words;
  if (info.size() <= kSnapshotMode || info[kTimeShift] >= 64) {
    throw file_error(recording.name(), survey.info->offset, "the Intel BTS description is damaged");
  }
  TraceSource source{.content = TraceSource::Content::kBranches};
  source.event = traced_event(recording, survey, info[kPmuType], "Intel BTS");
  source.scale = {info[kTimeShift], std::max<uint32_t>(info[kTimeMultiplier], 1), info[kTimeZero]};
  source.lost_data_code = trace::ErrorCode::kLostBranches;

  // Nothing tells whether branches were lost between two buffers, so none continues another.
  const auto remove_overlap = [&](Bytes earlier, Bytes later) {
    const bool may_repeat = info[kSnapshotMode] != 0;
    return std::pair(may_repeat ? decode::bts::remove_overlap(earlier, later) : later, false);
  };
  source.streams = build_streams(survey, source, {.remove_overlap = remove_overlap});
  for (trace::Stream& stream : source.streams) place_among_records(stream, survey, source);
  source.protocol = decode::bts::make_protocol(source.kernel_start);
  return source;
}

}  // namespace branchline::engine
