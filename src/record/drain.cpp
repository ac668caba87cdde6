#include "record/drain.h"

#include <utility>

#include "record/flight/task_log.h"

namespace branchline::record {

Drain::Drain(const Plan& plan, EventSet& events, Output& output)
    : plan_(plan), events_(events), output_(output), progress_(events.buffers().size()) {
  if (!plan.settings.drain_threads.empty()) {
    copiers_.emplace(plan.settings.drain_threads, events.buffers());
  }
}

// Samples and trace cannot be read without these, however old they are.
bool Drain::outlasts_samples(const perfdata::Record& record) const {
  return plan_.hardware != nullptr ? record.type != perfdata::RecordType::kSample
                                   : TaskLog::takes(record.type);
}

void Drain::take_overwritten(size_t buffer, bool samples, bool is_paused) {
  uint64_t& head = samples ? progress_[buffer].samples : progress_[buffer].others;
  const std::vector<uint8_t> records = events_.buffers()[buffer].ring->records_since(
      head, is_paused,
      [&](const perfdata::Record& record) { return outlasts_samples(record) != samples; });
  output_.write_records(buffer, {.first = records}, nullptr);
}

// Records first: the trace that an AUX record speaks of then lies in the same round.
Drain::Taken Drain::take(size_t buffer) {
  Ring& ring = *events_.buffers()[buffer].ring;
  Copiers* copiers = copiers_ ? &*copiers_ : nullptr;
  Taken taken;
  if (plan_.settings.overwrite) {
    take_overwritten(buffer, false, false);
  } else {
    taken.records = ring.records();
    output_.write_records(buffer, taken.records, copiers);
  }
  if (plan_.aux_mode == AuxMode::kFull) taken.trace = ring.trace();
  if (taken.trace.size() != 0) output_.write_trace(buffer, taken.trace, copiers);
  return taken;
}

void Drain::release(size_t buffer, const Taken& taken) {
  Ring& ring = *events_.buffers()[buffer].ring;
  if (taken.records.size() != 0) ring.release_records(taken.records);
  const bool has_trace = taken.trace.size() != 0;
  if (has_trace) ring.release_trace(taken.trace);
  // The kernel disables an event whose ring is full, perhaps only just after we have emptied it.
  if (std::exchange(progress_[buffer].had_trace, has_trace) || has_trace) {
    events_.resume_trace(buffer);
  }
}

void Drain::run() {
  if (!copiers_) {
    for (size_t buffer = 0; buffer < progress_.size(); ++buffer) release(buffer, take(buffer));
    return;
  }
  std::vector<Taken> taken(progress_.size());
  for (size_t buffer = 0; buffer < taken.size(); ++buffer) taken[buffer] = take(buffer);
  output_.writer()->fill_reserved([&](int file, uint64_t size) {
    return copiers_->run(file, size, [&](size_t buffer) { release(buffer, taken[buffer]); });
  });
}

void Drain::take_snapshot() {
  const uint64_t size = plan_.settings.snapshots->size;
  events_.pause_trace();
  run();
  for (size_t buffer = 0; buffer < progress_.size(); ++buffer) {
    if (plan_.aux_mode == AuxMode::kSnapshots) {
      const RingSpan trace = events_.buffers()[buffer].ring->snapshot(size != 0 ? size : SIZE_MAX);
      if (trace.size() != 0) output_.write_trace(buffer, trace, nullptr);
    }
    events_.resume_trace(buffer);
  }
}

void Drain::take_newest_samples() {
  for (size_t buffer = 0; plan_.settings.overwrite && buffer < progress_.size(); ++buffer) {
    const Ring& ring = *events_.buffers()[buffer].ring;
    ring.pause(true);
    take_overwritten(buffer, false, true);
    take_overwritten(buffer, true, true);
    ring.pause(false);
  }
}

}  // namespace branchline::record
