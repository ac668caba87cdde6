#include "input/streams.h"

#include <algorithm>
#include <bit>

#include "input/switch_index.h"
#include "trace/switches.h"

namespace branchline::input {
namespace {

using Change = Survey::ThreadChange;

constexpr uint64_t kLongestSwitch = 50'000;  // in nanoseconds

// Turns a CPU's records into the switches of its stream.
struct SwitchMaker {
  SwitchSource source;
  bool sees_switches;
  bool per_cpu;
  TimeScale scale;

  bool decides_thread(Change::Kind kind) const {
    switch (kind) {
      case Change::Kind::kTraceStart: return per_cpu;
      case Change::Kind::kSwitchIn: return true;
      // A CPU-wide record names the next thread on the way out, and the way in only confirms it.
      case Change::Kind::kSwitchOut: return source == SwitchSource::kCpuWide;
      case Change::Kind::kTracepoint: return source == SwitchSource::kTracepoint;
    }
    return false;
  }

  // Returns whether it made one.
  bool add(const Change& change, std::vector<trace::Switch>& switches) const {
    if (!decides_thread(change.kind)) return false;
    const bool is_tracepoint = change.kind == Change::Kind::kTracepoint;
    const bool is_early =
        sees_switches && (is_tracepoint || change.kind == Change::Kind::kSwitchOut);
    const uint64_t time = scale.ticks_at(change.instant.time);
    if (!switches.empty()) {
      trace::Switch& last = switches.back();
      last.time = std::min(last.time, time);
      if (last.thread.tid == change.thread.tid && !last.is_early && !is_early) return false;
    }
    switches.push_back({time, change.thread, is_early});
    // No second record says when a tracepoint's switch is over.
    if (is_early && is_tracepoint) {
      switches.push_back({time + scale.duration_in_ticks(kLongestSwitch), change.thread});
    }
    return true;
  }
};

Change change_of(const perfdata::ThreadRecord& record) {
  using enum Change::Kind;
  const bool starts = record.type == perfdata::RecordType::kItraceStart;
  return {{record.time},
          starts       ? kTraceStart
          : record.out ? kSwitchOut
                       : kSwitchIn,
          {record.pid, record.tid}};
}

class IndexedSwitches final : public trace::SwitchPages {
 public:
  IndexedSwitches(const SwitchIndex& index, int32_t cpu, const SwitchMaker& maker)
      : index_(index), cpu_(cpu), extents_(index.find(cpu)->extents), maker_(maker) {}

  size_t size() const override { return extents_.size(); }

  size_t page_at(uint64_t time) const override {
    const auto after = std::partition_point(extents_.begin() + 1, extents_.end(),
                                            [&](const perfdata::SwitchExtent& one) {
                                              return maker_.scale.ticks_at(one.first_time) <= time;
                                            });
    return after - extents_.begin() - 1;
  }

  void append(size_t page, std::vector<trace::Switch>& switches) const override {
    for (const auto& record : index_.read(extents_[page], cpu_)) {
      maker_.add(change_of(record), switches);
    }
  }

 private:
  const SwitchIndex& index_;
  int32_t cpu_;
  const std::deque<perfdata::SwitchExtent>& extents_;
  SwitchMaker maker_;
};

// A CPU's indexed records and its `others`, by time.
std::vector<Change> sort_changes(const SwitchIndex& index, int32_t cpu,
                                 std::span<const Change> others) {
  std::vector<Change> changes(others.begin(), others.end());
  for (const perfdata::SwitchExtent& extent : index.find(cpu)->extents) {
    std::ranges::transform(index.read(extent, cpu), std::back_inserter(changes), change_of);
  }
  std::ranges::stable_sort(changes, {}, [](const Change& one) { return one.instant.time; });
  return changes;
}

// Whether a snapshot begins where the one before ended, but for that one's padding.
bool touches(const Survey::Buffer& earlier, const Survey::Buffer& later) {
  constexpr uint64_t kAlignment = 8;
  // perf's offsets go back by the size of the ring. In a smaller one, it never sees that a
  // snapshot holds less than a whole turn.
  constexpr uint64_t kSmallestRing = 128 << 10;
  if (earlier.sampled || later.sampled) return false;
  uint64_t overlap = earlier.offset + earlier.bytes.size() - later.offset;
  const uint64_t ring = std::bit_floor(overlap);
  if (ring >= kSmallestRing && ring >= earlier.bytes.size() && ring > later.bytes.size()) {
    overlap -= ring;
  }
  return overlap < std::min(kAlignment, earlier.bytes.size()) &&
         std::ranges::all_of(earlier.bytes.last(overlap), [](uint8_t byte) { return byte == 0; });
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
  if (rules_.follows_cpus && !source.timeless) add_cpus(source, streams);
}

void StreamBuilder::add_cpus(const TraceSource& source, std::vector<trace::Stream>& streams) {
  const auto take = [&](int32_t cpu, std::span<const Change> changes) {
    for (const Change& change : changes) {
      if (change.kind != Change::Kind::kSwitchIn) continue;
      arrivals_[change.thread.tid].push_back(
          {.time = source.scale.to_ticks(change.instant.time), .cpu = cpu});
    }
  };
  for (const auto& [cpu, changes] : survey_.thread_changes) {
    take(cpu, std::span(changes).subspan(std::exchange(changes_taken_[cpu], changes.size())));
  }
  // A recording with an index does not grow.
  if (const SwitchIndex* index = survey_.switch_index.get()) {
    for (const auto& [cpu, indexed] : index->cpus()) take(cpu, sort_changes(*index, cpu, {}));
  }
  for (trace::Stream& stream : streams) {
    auto arrivals = arrivals_.extract(stream.first_thread.tid);
    if (stream.cpu >= 0 || arrivals.empty()) continue;
    std::ranges::stable_sort(arrivals.mapped(), {}, &trace::Switch::time);
    for (trace::Switch arrival : arrivals.mapped()) {
      const trace::Switch last = stream.switches.empty() ? trace::Switch{} : stream.switches.back();
      arrival.time = std::max(arrival.time, last.time);
      arrival.thread = stream.first_thread;
      if (arrival.cpu != last.cpu) stream.switches.push_back(arrival);
    }
  }
}

void StreamBuilder::add_switches(const Survey::Queue& queue, const TraceSource& source, Ring& ring,
                                 trace::Stream& stream) const {
  const bool own_thread = queue.tid != -1 && rules_.switch_source == SwitchSource::kNone;
  if (queue.cpu < 0 || own_thread) return;
  const SwitchMaker maker{rules_.switch_source, rules_.sees_switches, source.per_cpu, source.scale};
  std::span<const Change> changes;
  if (const auto found = survey_.thread_changes.find(queue.cpu);
      found != survey_.thread_changes.end()) {
    changes = found->second;
  }
  std::vector<Change> sorted;
  const SwitchIndex* index = survey_.switch_index.get();
  if (const SwitchIndex::Cpu* indexed = index != nullptr ? index->find(queue.cpu) : nullptr) {
    if (indexed->is_ordered && changes.empty()) {
      stream.switch_pages = std::make_shared<IndexedSwitches>(*index, queue.cpu, maker);
      return;
    }
    changes = sorted = sort_changes(*index, queue.cpu, changes);
  }
  for (const Change& change : changes.subspan(std::exchange(ring.changes, changes.size()))) {
    if (maker.add(change, stream.switches) && change.instant.moment < ring.span.moment) {
      ring.span.owner = change.thread;
    }
  }
}

void StreamBuilder::add_spans(const Survey::Queue& queue, const TraceSource& source, Ring& ring,
                              trace::Stream& stream) const {
  trace::Span& span = ring.span;
  while (ring.buffers < queue.buffers.size()) {
    const Survey::Buffer& buffer = queue.buffers[ring.buffers++];
    bool continues = !ring.previous.empty();
    span.bytes = buffer.bytes;
    const bool is_joined =
        continues && rules_.joins_snapshots && touches(queue.buffers[ring.buffers - 2], buffer);
    if (continues && !is_joined && rules_.remove_overlap) {
      std::tie(span.bytes, continues) = rules_.remove_overlap(ring.previous, buffer.bytes);
    }
    if (span.bytes.empty()) continue;
    ring.previous = buffer.bytes;
    span.offset = stream.size();
    span.reference = buffer.reference;
    // Each ring has its own epoch, as in perf, so a call stack does not survive a change of CPU.
    if (!continues) span.epoch = buffer.number + 1;
    if (buffer.sampled) {
      span.reference = source.scale.ticks_at(buffer.sampled->time);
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

}  // namespace branchline::input
