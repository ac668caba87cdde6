#include "engine/streams.h"

#include <algorithm>

namespace branchline::engine {
namespace {

using Change = Survey::ThreadChange;

constexpr uint64_t kLongestSwitch = 50'000;  // in nanoseconds

bool decides_thread(const Change& change, const TraceSource& source, SwitchSource switches) {
  switch (change.kind) {
    case Change::Kind::kTraceStart: return source.per_cpu;
    case Change::Kind::kSwitchIn: return true;
    // A CPU-wide record names the next thread on the way out, and the way in only confirms it.
    case Change::Kind::kSwitchOut: return switches == SwitchSource::kCpuWide;
    case Change::Kind::kTracepoint: return switches == SwitchSource::kTracepoint;
  }
  return false;
}

}  // namespace

void StreamBuilder::extend(const TraceSource& source, std::vector<trace::Stream>& streams) {
  const auto has_bytes = [](const Survey::Buffer& buffer) { return !buffer.bytes.empty(); };
  for (const auto& [index, queue] : survey_.queues) {
    if (std::none_of(queue.buffers.begin(), queue.buffers.end(), has_bytes)) continue;
    const auto [entry, is_new] = rings_.try_emplace(index, Ring{streams.size()});
    Ring& ring = entry->second;
    if (is_new) {
      const bool has_owner = queue.cpu < 0 || rules_.switch_source == SwitchSource::kNone;
      ring.span.owner.tid = has_owner ? queue.tid : -1;
      streams.push_back({.ring = index, .cpu = queue.cpu, .first_thread = ring.span.owner});
      // Without times, perf decodes a ring when its thread exits, or else at the end of the file.
      const auto exit = survey_.exits.find(queue.tid);
      ring.span.moment = exit != survey_.exits.end() ? exit->second : survey_.record_count;
    }
    add_switches(queue, source, ring, streams[ring.stream]);
    add_spans(queue, source, ring, streams[ring.stream]);
  }
}

void StreamBuilder::add_switches(const Survey::Queue& queue, const TraceSource& source, Ring& ring,
                                 trace::Stream& stream) const {
  const auto changes = survey_.thread_changes.find(queue.cpu);
  const bool own_thread = queue.tid != -1 && rules_.switch_source == SwitchSource::kNone;
  if (queue.cpu < 0 || own_thread || changes == survey_.thread_changes.end()) return;
  auto& switches = stream.switches;
  while (ring.changes < changes->second.size()) {
    const Change& change = changes->second[ring.changes++];
    if (!decides_thread(change, source, rules_.switch_source)) continue;
    const uint64_t time = source.ticks_at(change.instant.time);
    if (!switches.empty() && switches.back().time > time) switches.back().time = time;
    if (!switches.empty() && switches.back().thread.tid == change.thread.tid &&
        !switches.back().is_early) {
      continue;
    }
    const bool is_tracepoint = change.kind == Change::Kind::kTracepoint;
    const bool is_early =
        rules_.sees_switches && (is_tracepoint || change.kind == Change::Kind::kSwitchOut);
    switches.push_back({time, change.thread, is_early});
    // No second record says when a tracepoint's switch is over.
    if (is_early && is_tracepoint) {
      switches.push_back({time + source.scale.duration_in_ticks(kLongestSwitch), change.thread});
    }
    if (change.instant.moment < ring.span.moment) ring.span.owner = change.thread;
  }
}

void StreamBuilder::add_spans(const Survey::Queue& queue, const TraceSource& source, Ring& ring,
                              trace::Stream& stream) const {
  trace::Span& span = ring.span;
  while (ring.buffers < queue.buffers.size()) {
    const Survey::Buffer& buffer = queue.buffers[ring.buffers++];
    bool continues = !ring.previous.empty();
    span.bytes = buffer.bytes;
    if (continues && rules_.remove_overlap) {
      std::tie(span.bytes, continues) = rules_.remove_overlap(ring.previous, buffer.bytes);
    }
    if (span.bytes.empty()) continue;
    ring.previous = buffer.bytes;
    span.offset = stream.size();
    span.reference = buffer.reference;
    // Each ring has its own epoch, as in perf, so a call stack does not survive a change of CPU.
    if (!continues) span.epoch = buffer.number + 1;
    if (buffer.sampled) {
      span.reference = source.ticks_at(buffer.sampled->time);
      span.owner = buffer.sampled_thread;
      span.moment = buffer.sampled->moment;
    }
    stream.spans.push_back(span);
  }
}

std::vector<trace::Stream> build_streams(const Survey& survey, const TraceSource& source,
                                         const StreamRules& rules) {
  std::vector<trace::Stream> streams;
  StreamBuilder(survey, rules).extend(source, streams);
  return streams;
}

}  // namespace branchline::engine
