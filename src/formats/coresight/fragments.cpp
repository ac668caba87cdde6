#include "formats/coresight/fragments.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/coresight/etm/opencsd.h"
#include "formats/coresight/etm/protocol.h"
#include "formats/coresight/pieces.h"

namespace branchline::formats::coresight {
namespace {

using Fragment = CoreSight::Fragment;
using Piece = Pieces::Piece;

constexpr size_t kReleaseStride = 4 << 20;

std::span<const input::Survey::ThreadChange> changes_on(const CoreSight& input, int32_t cpu) {
  const auto found = input.thread_changes.find(cpu);
  if (found == input.thread_changes.end()) return {};
  return found->second;
}

// For trace that names no thread itself, and has no times to match with switches.
trace::ThreadId owner_of(const CoreSight& input, const Fragment& fragment, int32_t cpu) {
  if (fragment.ring_tid != -1) return {-1, fragment.ring_tid};
  if (fragment.cpu == cpu && fragment.thread.tid != -1) return fragment.thread;
  const auto changes = changes_on(input, cpu);
  const auto after = std::partition_point(changes.begin(), changes.end(), [&](const auto& change) {
    return change.instant.moment <= fragment.moment;
  });
  return after != changes.begin() ? std::prev(after)->thread : fragment.thread;
}

std::vector<trace::Stream> build_streams(const CoreSight& input, const std::vector<Piece>& pieces) {
  std::map<std::pair<int32_t, int32_t>, trace::Stream> streams;  // by CPU and tid, one being -1
  for (const Piece& piece : pieces) {
    const Fragment& fragment = *piece.fragment;
    const int32_t cpu = input.cpus[piece.unit];
    trace::Stream& stream = streams[{fragment.ring_tid == -1 ? cpu : -1, fragment.ring_tid}];
    const trace::ThreadId owner = owner_of(input, fragment, cpu);
    if (stream.spans.empty()) stream.first_thread = owner;
    stream.spans.push_back({.bytes = piece.bytes,
                            .offset = stream.size(),
                            .epoch = piece.epoch,
                            .owner = owner,
                            .moment = fragment.moment,
                            .cpu = cpu,
                            .unit = static_cast<uint32_t>(&piece - pieces.data())});
  }
  std::vector<trace::Stream> list;
  for (auto& [key, stream] : streams) {
    stream.cpu = key.first;
    for (const input::Survey::ThreadChange& change : changes_on(input, stream.cpu)) {
      const uint64_t time = change.instant.time;
      if (stream.cpu != -1)
        stream.switches.push_back({time == 0 ? 0 : input.scale.to_ticks(time), change.thread});
    }
    list.push_back(std::move(stream));
  }
  return list;
}

// Asks about a stream a part at a time, so that little of it is in memory at once.
template <typename Question>
bool any_part(const input::TraceSource& source, const trace::Stream& stream, Question question) {
  for (const trace::Span& span : stream.spans) {
    for (size_t at = 0; at < span.bytes.size(); at += kReleaseStride) {
      const size_t end = std::min(at + kReleaseStride, span.bytes.size());
      if (question(span, at, end)) return true;
      source.release(span.bytes.subspan(at, end - at));
    }
  }
  return false;
}

void warn_of_unreadable(const CoreSight& input, const etm::SplitTrace& split,
                        const input::TraceSource& source, Warnings& warnings) {
  const auto has_sync = [&](const trace::Span& span, size_t from, size_t end) {
    return split.unit_of(span).is_legacy() || split.find_sync(span, from, end) != end;
  };
  for (const trace::Stream& stream : source.streams) {
    const int32_t cpu = stream.spans.front().cpu;
    if (split.unit_of(stream.spans.front()).traces_more_than_branches()) {
      throw Error(
          "{}: CPU {} traced loads, stores or conditional instructions, which is not "
          "supported",
          input.name, cpu);
    }
    if (any_part(source, stream, has_sync)) continue;
    warnings.add(
        fmt::format("{}: {} bytes of trace from CPU {} were skipped: they hold no sync packet",
                    input.name, stream.size(), cpu));
  }
  if (source.streams.empty()) warnings.add(input.name + " holds no trace from any CPU");
}

bool has_usable_times(const CoreSight& input, const etm::SplitTrace& split,
                      const input::TraceSource& source, Warnings& warnings) {
  const auto asked = [&](const trace::Stream& stream) {
    return split.unit_of(stream.spans.front()).has_timestamps();
  };
  const auto has_timestamp = [&](const trace::Span& span, size_t at, size_t end) {
    if (split.unit_of(span).is_legacy()) return true;
    while ((at = split.find_sync(span, at, end)) < end) {
      at += etm::kSyncSize;
      if (split.next_timestamp(span, at, {}).timestamp != 0) return true;
    }
    return false;
  };
  if (std::none_of(source.streams.begin(), source.streams.end(), asked)) return false;
  for (const trace::Stream& stream : source.streams) {
    if (any_part(source, stream, has_timestamp)) return true;
  }
  warnings.add(input.name +
               ": all timestamps in the trace are zero, so it is decoded without times");
  return false;
}

}  // namespace

input::TraceSource open_coresight(const CoreSight& input, bool ignore_time, Warnings& warnings,
                                  unsigned jobs) {
  const Pieces pieces = find_pieces(input, jobs, warnings);
  input::TraceSource source;
  source.release = input.release;
  source.streams = build_streams(input, pieces.list);
  warn_of_unreadable(input, *pieces.trace, source, warnings);
  source.timeless = ignore_time || !has_usable_times(input, *pieces.trace, source, warnings);
  source.protocol = etm::make_protocol(pieces.trace, input.kernel_start);
  source.event = input.event;
  source.per_cpu = true;
  source.scale = input.scale;
  source.coarse_clock = true;
  source.branch_entry_flags = perfdata::BranchEntry::kPredicted;
  source.kernel_start = input.kernel_start;
  return source;
}

void list_coresight(const CoreSight& input, Bytes buffer, std::string& out,
                    const std::function<void()>& flush) {
  // perf leaves out the dot that it puts before other kinds of trace.
  if (out.ends_with("\n.\n")) out.erase(out.size() - 2, 1);
  bool is_first = true;
  for (const Fragment& fragment : input.fragments) {
    const uint8_t* start = fragment.bytes.data();
    if (buffer.data() != nullptr &&
        (start < buffer.data() || start >= buffer.data() + buffer.size()))
      continue;
    std::vector<etm::Unit> units;
    for (const uint32_t unit : input.sinks[fragment.sink]) units.push_back(input.units[unit]);
    if (!std::exchange(is_first, false)) out += '\n';
    etm::list_packets(fragment.bytes, fragment.offset, units, fragment.framed, out, flush);
    input.release(fragment.bytes);
  }
}

}  // namespace branchline::formats::coresight
