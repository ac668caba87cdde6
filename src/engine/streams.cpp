#include "engine/streams.h"

#include <algorithm>

namespace branchline::engine {
namespace {

using Change = Survey::ThreadChange;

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

// Empty if the ring belongs to one thread.
std::vector<Change> changes_for(const Survey::Queue& queue, const Survey& survey,
                                const TraceSource& source, SwitchSource switches) {
  std::vector<Change> changes;
  const auto all = survey.thread_changes.find(queue.cpu);
  const bool own_thread = queue.tid != -1 && switches == SwitchSource::kNone;
  if (queue.cpu < 0 || own_thread || all == survey.thread_changes.end()) return changes;
  for (const Change& change : all->second) {
    if (!decides_thread(change, source, switches)) continue;
    if (changes.empty() || changes.back().thread.tid != change.thread.tid)
      changes.push_back(change);
  }
  return changes;
}

// Without times, perf decodes a whole ring when its thread exits, or else at the end of the file.
trace::Span untimed_ownership(const Survey::Queue& queue, const Survey& survey,
                              const std::vector<Change>& changes, trace::ThreadId first) {
  const auto exit = survey.exits.find(queue.tid);
  trace::Span span{.owner = first,
                   .moment = exit != survey.exits.end() ? exit->second : survey.record_count};
  for (const Change& change : changes) {
    if (change.instant.moment < span.moment) span.owner = change.thread;
  }
  return span;
}

trace::Stream build_stream(const Survey::Queue& queue, const Survey& survey,
                           const TraceSource& source, const StreamRules& rules) {
  trace::Stream stream{.cpu = queue.cpu};
  const std::vector<Change> changes = changes_for(queue, survey, source, rules.switch_source);
  if (queue.cpu < 0 || rules.switch_source == SwitchSource::kNone)
    stream.first_thread.tid = queue.tid;
  for (const Change& change : changes) {
    stream.switches.push_back({source.ticks_at(change.instant.time), change.thread});
  }

  trace::Span span = untimed_ownership(queue, survey, changes, stream.first_thread);
  Bytes previous;
  for (const Survey::Buffer& buffer : queue.buffers) {
    bool continues = !previous.empty();
    span.bytes = buffer.bytes;
    if (continues && rules.remove_overlap) {
      std::tie(span.bytes, continues) = rules.remove_overlap(previous, buffer.bytes);
    }
    if (span.bytes.empty()) continue;
    previous = buffer.bytes;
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
  return stream;
}

}  // namespace

std::vector<trace::Stream> build_streams(const Survey& survey, const TraceSource& source,
                                         const StreamRules& rules) {
  std::vector<trace::Stream> streams;
  for (const auto& [index, queue] : survey.queues) {
    trace::Stream stream = build_stream(queue, survey, source, rules);
    if (!stream.spans.empty()) streams.push_back(std::move(stream));
  }
  return streams;
}

}  // namespace branchline::engine
