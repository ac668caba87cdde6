#include "query/excerpt.h"

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "query/calls/walk.h"
#include "query/provenance.h"
#include "trace/sync_search.h"

namespace branchline::query {
namespace {

using trace::Position;
using trace::SyncPoint;

// A decoder needs one stretch between sync points to settle its times, and the last instructions
// before one are known only from what follows.
constexpr int kSyncPointsBeyond = 2;
constexpr uint64_t kLatestTime = uint64_t{1} << 62;  // that still has a number of ticks

Excerpt::Part part_of(const input::TraceSource& source, const trace::Stream& stream,
                      TimeRange window) {
  const trace::Protocol& protocol = *source.protocol;
  Excerpt::Part part{stream.cpu, 0, UINT64_MAX};
  Position begin;
  uint64_t ticks = source.scale.ticks_at(window.start);
  for (int count = 0; count < kSyncPointsBeyond; ++count) {
    const std::optional<SyncPoint> sync = trace::last_sync_before(protocol, stream, ticks);
    begin = sync ? sync->position : Position();
    ticks = sync ? sync->time : 0;
  }
  if (ticks != 0) part.start = source.scale.to_nanoseconds(ticks);

  ticks = source.scale.ticks_at(window.end + 1);
  std::optional<SyncPoint> sync = trace::last_sync_before(protocol, stream, ticks);
  Position from = sync ? sync->position : Position();
  for (int count = 0; count < kSyncPointsBeyond;) {
    sync = protocol.find_sync(stream, from, stream.end());
    if (!sync) break;
    if (sync->time >= ticks) ++count;
    from = stream.position_of(stream.offset_of(sync->position) + 1);
  }
  if (sync) part.end = source.scale.to_nanoseconds(sync->time);

  const uint64_t first = stream.offset_of(begin);
  const uint64_t last = sync ? stream.offset_of(sync->position) : stream.size();
  for (const trace::Span& span : std::span(stream.spans).subspan(begin.span)) {
    if (span.offset >= last) break;
    const uint64_t skipped = std::max(first, span.offset) - span.offset;
    const uint64_t size = std::min<uint64_t>(span.bytes.size(), last - span.offset);
    part.trace.push_back(span.bytes.first(size).subspan(skipped));
  }
  return part;
}

std::vector<perfdata::StackNote> stacks_at(Session& session, uint64_t time) {
  const uint64_t ticks = session.source().trace()->scale.ticks_at(time);
  if (ticks == 0) return {};
  calls::Walk walk(session, {});
  calls::Blind blind;
  calls::Tracker tracker(walk.functions(), blind, walk.prepare_last_pass());
  const calls::Walk::Position position = walk.advance(tracker, ticks - 1);
  return tracker.stack_notes(session.source().history(), position.cut.moment);
}

}  // namespace

Excerpt plan_excerpt(Session& session) {
  const std::vector<TimeRange>& times = session.options().filter.times;
  if (times.size() != 1) throw UsageError("--time: an archive keeps one window, so give one range");
  Excerpt excerpt{times.front()};
  TimeRange& window = excerpt.window;
  window.end = std::min(window.end, kLatestTime);
  const input::TraceSource* const source = session.source().trace();
  bool is_within_trace = false;
  for (size_t at = 0; source != nullptr && at < source->streams.size(); ++at) {
    const auto& part = excerpt.parts.emplace_back(part_of(*source, source->streams[at], window));
    is_within_trace = is_within_trace || (part.start != 0 && part.end != UINT64_MAX);
    excerpt.stream_bytes += source->streams[at].size();
  }
  const TimeRange span = time_span(*session.recording());
  if (window.end >= span.start && window.start <= span.end) {
    excerpt.span = {std::max(span.start, window.start), std::min(span.end, window.end)};
  } else if (is_within_trace) {
    excerpt.span = window;
  } else {
    throw UsageError("--time: the recording runs from {} to {}", seconds_text(span.start),
                     seconds_text(span.end));
  }
  if (source != nullptr && source->content == input::TraceSource::Content::kFlow) {
    excerpt.stacks = stacks_at(session, window.start);
  }
  return excerpt;
}

}  // namespace branchline::query
