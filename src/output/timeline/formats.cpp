#include "output/timeline/formats.h"

#include <algorithm>
#include <map>
#include <optional>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/text.h"
#include "output/json.h"

namespace branchline::output::timeline {
namespace {

using query::Slice;
using query::Track;

using protozero::pbf_writer;

// Field numbers and values of Perfetto's messages.
constexpr uint32_t kPacket = 1;
namespace packet {
constexpr uint32_t kTimestamp = 8, kSequence = 10, kEvent = 11, kInterned = 12, kFlags = 13,
                   kTrack = 60;
constexpr uint32_t kStateCleared = 1, kNeedsState = 2;
}  // namespace packet
namespace track {
constexpr uint32_t kUuid = 1, kProcess = 3, kThread = 4;
constexpr uint32_t kPid = 1, kTid = 2, kThreadName = 5, kProcessName = 6;
}  // namespace track
namespace event {
constexpr uint32_t kAnnotation = 4, kType = 9, kNameId = 10, kTrack = 11;
constexpr int32_t kBegin = 1, kEnd = 2;
constexpr uint32_t kAnnotationText = 6, kAnnotationName = 10;
}  // namespace event
namespace interned {
constexpr uint32_t kEventName = 2;
constexpr uint32_t kId = 1, kText = 2;
}  // namespace interned

std::string marked(std::string_view name, Clock clock) {
  return std::string(name) + (clock == Clock::kSimulated ? " (simulated times)"
                              : clock == Clock::kNone    ? " (1 ns is 1 instruction)"
                                                         : "");
}

// Numbers the names of slices from 0, in the order of their first use.
class Names {
 public:
  // The number, and whether it is new.
  std::pair<size_t, bool> find(const Slice& slice) {
    const query::calls::Function* function = slice.function;
    if (function != nullptr && function->index >= functions_.size())
      functions_.resize(function->index + 1);
    std::optional<size_t>& number =
        function != nullptr ? functions_[function->index] : merged_[{slice.calls, slice.gaps}];
    const bool is_new = !number;
    if (is_new) number = count_++;
    return {*number, is_new};
  }

 private:
  std::vector<std::optional<size_t>> functions_;
  std::map<std::pair<uint64_t, uint32_t>, std::optional<size_t>> merged_;
  size_t count_ = 0;
};

void describe_track(std::string& out, uint64_t uuid, const history::Thread& who, bool is_process,
                    Clock clock) {
  const bool is_first = out.empty();
  pbf_writer file(out);
  pbf_writer packet(file, kPacket);
  packet.add_uint32(packet::kSequence, 1);
  if (is_first) packet.add_uint32(packet::kFlags, packet::kStateCleared);
  pbf_writer descriptor(packet, packet::kTrack);
  descriptor.add_uint64(track::kUuid, uuid);
  pbf_writer owner(descriptor, is_process ? track::kProcess : track::kThread);
  owner.add_int32(track::kPid, who.pid);
  if (is_process) {
    owner.add_string(track::kProcessName, marked(who.comm, clock));
  } else {
    owner.add_int32(track::kTid, who.tid);
    owner.add_string(track::kThreadName, std::string(who.comm));
  }
}

void add_edge(std::string& out, uint64_t uuid, const Slice& slice, bool begins, Names& names,
              Clock clock) {
  pbf_writer file(out);
  pbf_writer packet(file, kPacket);
  packet.add_uint64(packet::kTimestamp, begins ? slice.start : slice.end);
  packet.add_uint32(packet::kSequence, 1);
  const auto [number, is_new] = begins ? names.find(slice) : std::pair<size_t, bool>();
  if (begins) packet.add_uint32(packet::kFlags, packet::kNeedsState);
  if (is_new) {
    pbf_writer data(packet, packet::kInterned);
    pbf_writer name(data, interned::kEventName);
    name.add_uint64(interned::kId, number + 1);
    name.add_string(interned::kText, slice.name());
  }
  pbf_writer edge(packet, packet::kEvent);
  edge.add_enum(event::kType, begins ? event::kBegin : event::kEnd);
  edge.add_uint64(event::kTrack, uuid);
  if (!begins) return;
  edge.add_uint64(event::kNameId, number + 1);
  if (slice.calls == 1 || clock == Clock::kNone) return;
  pbf_writer annotation(edge, event::kAnnotation);
  annotation.add_string(event::kAnnotationName, "detail");
  annotation.add_string(event::kAnnotationText, "--time " + window_text(slice.start, slice.end));
}

}  // namespace

std::string to_perfetto(const Slices& slices, Clock clock) {
  std::string out;
  out.reserve(slices.size() * kSliceBytes);
  Names names;
  std::set<int32_t> processes;
  uint64_t uuid = 0;
  for (const Track& track : slices.tracks()) {
    if (track.slices.empty()) continue;
    if (processes.insert(track.who.pid).second) describe_track(out, ++uuid, track.who, true, clock);
    describe_track(out, ++uuid, track.who, false, clock);
    track.for_each_edge(
        [&](const Slice& slice, bool begins) { add_edge(out, uuid, slice, begins, names, clock); });
  }
  return out;
}

std::string to_speedscope(const Slices& slices, Clock clock) {
  // JSON's numbers cannot hold every time, so they count from the first.
  uint64_t origin = ~uint64_t{0};
  for (const Track& track : slices.tracks()) {
    for (const Slice& slice : track.slices) origin = std::min(origin, slice.start);
  }
  CompactJson json;
  Names names;
  std::vector<std::string> frames;
  const auto add_event = [&](const Slice& slice, bool begins) {
    const auto [number, is_new] = names.find(slice);
    if (is_new) frames.emplace_back(slice.name());
    json.element([&, frame = number] {
      json.member("type", begins ? "O" : "C");
      json.member("frame", frame);
      json.member("at", (begins ? slice.start : slice.end) - origin);
    });
  };
  const auto add_profile = [&](const Track& track) {
    const std::string title = fmt::format("{} {}/{}", track.who.comm, track.who.pid, track.who.tid);
    json.member("type", "evented");
    json.member("name", marked(title, clock));
    json.member("unit", clock == Clock::kNone ? "none" : "nanoseconds");
    json.member("startValue", 0);
    json.member("endValue", track.slices.back().end - origin);
    json.array("events", [&] { track.for_each_edge(add_event); });
  };
  json.member("$schema", "https://www.speedscope.app/file-format-schema.json");
  json.member("exporter", "branchline");
  json.array("profiles", [&] {
    for (const Track& track : slices.tracks()) {
      if (!track.slices.empty()) json.element([&] { add_profile(track); });
    }
  });
  json.object("shared", [&] {
    json.objects("frames", frames, [&](const std::string& name) { json.member("name", name); });
  });
  return json.finish();
}

}  // namespace branchline::output::timeline
