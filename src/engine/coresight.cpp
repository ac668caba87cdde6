#include "engine/coresight.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <utility>

#include "base/error.h"
#include "decode/etm/frames.h"
#include "decode/etm/opencsd.h"
#include "decode/etm/packet.h"
#include "decode/etm/protocol.h"
#include "engine/lane.h"

namespace branchline::engine {
namespace {

namespace etm = decode::etm;
using Fragment = CoreSight::Fragment;

constexpr uint64_t kMostInMemory = 96 << 20;
constexpr size_t kReleaseStride = 4 << 20;

// One unit's part of a fragment, up to any barrier.
struct Piece {
  const Fragment* fragment;
  uint32_t unit;
  uint64_t epoch;
  size_t offset = 0;  // in the unit's lane, if it was framed
  size_t size = 0;
};

// Takes the frames apart once, however many CPUs share them.
class Splitter {
 public:
  Splitter(const CoreSight& input, std::deque<Lane>& lanes) : input_(input), lanes_(lanes) {}

  void add(const Fragment& fragment) {
    if (fragment.follows_loss) ++epoch_;
    if (!fragment.framed) {
      pieces.push_back({&fragment, input_.sinks[fragment.sink].front(), epoch_});
      return;
    }
    route(fragment.sink);
    deformatter_.restart();
    Bytes rest = fragment.bytes;
    while (rest.size() >= etm::kFrameSize) {
      const auto [size, at_barrier] = deformatter_.split(rest);
      for (unsigned id = 1; id < etm::kTraceIdCount; ++id) keep(fragment, id);
      release(rest.first(size));
      rest = rest.subspan(size);
      if (!at_barrier) continue;
      close_pieces();
      ++epoch_;
    }
    close_pieces();
    if (!rest.empty()) ++cut_frames_;
  }

  void report(Warnings& warnings) const {
    uint64_t reserved = 0;
    for (unsigned id = 1; id < etm::kTraceIdCount; ++id) {
      if (strays_[id] == 0) continue;
      if (etm::names_a_source(id)) {
        warnings.add(
            fmt::format("{}: {} bytes of trace were skipped: trace ID {:#x} belongs to no CPU",
                        input_.name, strays_[id], id));
      } else if (id != kFlushId && id != kTriggerId) {
        reserved += strays_[id];
      }
    }
    if (reserved != 0) {
      warnings.add(
          fmt::format("{}: {} bytes of trace were skipped: malformed frames give them a "
                      "reserved trace ID",
                      input_.name, reserved));
    }
    if (cut_frames_ != 0) {
      warnings.add(fmt::format("{}: {} of the trace's frames were skipped: they are cut short",
                               input_.name, cut_frames_));
    }
  }

  std::vector<Piece> pieces;

 private:
  static constexpr unsigned kFlushId = 0x7b;
  static constexpr unsigned kTriggerId = 0x7d;

  void route(size_t sink) {
    if (std::exchange(routed_sink_, sink) == sink) return;
    routes_ = {};
    for (const uint32_t unit : input_.sinks[sink]) {
      const unsigned id = input_.units[unit].trace_id;
      if (!etm::names_a_source(id)) continue;
      if (routes_[id]) {
        throw Error("{}: CPUs {} and {} both have trace ID {:#x}", input_.name,
                    input_.cpus[*routes_[id]], input_.cpus[unit], id);
      }
      routes_[id] = unit;
    }
  }

  void keep(const Fragment& fragment, unsigned id) {
    const Bytes data = deformatter_.data_of(id);
    if (data.empty()) return;
    const std::optional<uint32_t> unit = routes_[id];
    if (!unit) {
      strays_[id] += data.size();
      return;
    }
    Lane& lane = lanes_[*unit];
    auto open = std::find_if(open_.begin(), open_.end(),
                             [&](const Piece& one) { return one.unit == *unit; });
    if (open == open_.end()) open = open_.insert(open, {&fragment, *unit, epoch_, lane.size()});
    open->size += data.size();
    lane.append(data);
  }

  void close_pieces() {
    pieces.insert(pieces.end(), open_.begin(), open_.end());
    open_.clear();
  }

  // Releasing stops every core for a moment, so it is done only each few megabytes.
  void release(Bytes done) {
    if (!unreleased_.empty() && std::to_address(unreleased_.back().end()) == done.data()) {
      unreleased_.back() = {unreleased_.back().data(), unreleased_.back().size() + done.size()};
    } else {
      unreleased_.push_back(done);
      unreleased_size_ += 64 << 10;  // what the kernel maps around a fault
    }
    unreleased_size_ += done.size();
    if (unreleased_size_ < kReleaseStride) return;
    for (const Bytes bytes : std::exchange(unreleased_, {})) input_.release(bytes);
    unreleased_size_ = 0;
  }

  const CoreSight& input_;
  std::deque<Lane>& lanes_;
  etm::Deformatter deformatter_;
  std::optional<size_t> routed_sink_;
  std::array<std::optional<uint32_t>, etm::kTraceIdCount> routes_;  // units
  std::vector<Piece> open_;
  uint64_t epoch_ = 1;
  std::vector<Bytes> unreleased_;
  size_t unreleased_size_ = 0;
  std::array<uint64_t, etm::kTraceIdCount> strays_{};
  uint64_t cut_frames_ = 0;
};

std::span<const Survey::ThreadChange> changes_on(const CoreSight& input, int32_t cpu) {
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

std::vector<trace::Stream> build_streams(const CoreSight& input, const std::vector<Piece>& pieces,
                                         const std::deque<Lane>& lanes) {
  std::map<std::pair<int32_t, int32_t>, trace::Stream> streams;  // by CPU and tid, one being -1
  for (const Piece& piece : pieces) {
    const Fragment& fragment = *piece.fragment;
    const int32_t cpu = input.cpus[piece.unit];
    trace::Stream& stream = streams[{fragment.ring_tid == -1 ? cpu : -1, fragment.ring_tid}];
    const trace::ThreadId owner = owner_of(input, fragment, cpu);
    if (stream.spans.empty()) stream.first_thread = owner;
    stream.spans.push_back(
        {.bytes = fragment.framed ? lanes[piece.unit].bytes().subspan(piece.offset, piece.size)
                                  : fragment.bytes,
         .offset = stream.size(),
         .epoch = piece.epoch,
         .owner = owner,
         .moment = fragment.moment,
         .cpu = cpu,
         .unit = piece.unit});
  }
  std::vector<trace::Stream> list;
  for (auto& [key, stream] : streams) {
    stream.cpu = key.first;
    for (const Survey::ThreadChange& change : changes_on(input, stream.cpu)) {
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
bool any_part(const TraceSource& source, const trace::Stream& stream, Question question) {
  for (const trace::Span& span : stream.spans) {
    for (size_t at = 0; at < span.bytes.size(); at += kReleaseStride) {
      const Bytes part = span.bytes.subspan(at, std::min(kReleaseStride, span.bytes.size() - at));
      if (question(part, span.unit)) return true;
      source.release(part);
    }
  }
  return false;
}

void warn_of_unreadable(const CoreSight& input, const TraceSource& source, Warnings& warnings) {
  const auto has_sync = [&](Bytes part, uint32_t unit) {
    return input.units[unit].is_legacy() || etm::find_sync(part, 0, part.size()) != part.size();
  };
  for (const trace::Stream& stream : source.streams) {
    const int32_t cpu = stream.spans.front().cpu;
    if (input.units[stream.spans.front().unit].traces_more_than_branches()) {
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

bool has_usable_times(const CoreSight& input, const TraceSource& source, Warnings& warnings) {
  const auto asked = [&](const trace::Stream& stream) {
    return input.units[stream.spans.front().unit].has_timestamps();
  };
  const auto has_timestamp = [&](Bytes part, uint32_t unit) {
    return input.units[unit].is_legacy() || etm::has_timestamp(part, input.units[unit]);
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

TraceSource open_coresight(const CoreSight& input, bool ignore_time, Warnings& warnings) {
  uint64_t framed = 0;
  for (const Fragment& fragment : input.fragments)
    framed += fragment.framed ? fragment.bytes.size() : 0;
  const auto lanes = std::make_shared<std::deque<Lane>>();
  for (size_t i = 0; i < input.units.size(); ++i) lanes->emplace_back(framed > kMostInMemory);
  const auto splitter = std::make_unique<Splitter>(input, *lanes);
  for (const Fragment& fragment : input.fragments) splitter->add(fragment);
  splitter->report(warnings);
  for (Lane& lane : *lanes) lane.seal();

  TraceSource source;
  source.release = [lanes, release = input.release](Bytes bytes) {
    for (const Lane& lane : *lanes) lane.release(bytes);
    release(bytes);
  };
  source.streams = build_streams(input, splitter->pieces, *lanes);
  warn_of_unreadable(input, source, warnings);
  source.timeless = ignore_time || !has_usable_times(input, source, warnings);
  source.protocol = etm::make_protocol(input.units, input.kernel_start);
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

}  // namespace branchline::engine
