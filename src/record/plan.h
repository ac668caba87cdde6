#pragma once

#include <cstdint>
#include <vector>

#include "base/warnings.h"
#include "record/event.h"
#include "record/settings.h"

namespace branchline::record {

struct TraceHardware;

enum class AuxMode { kNone, kFull, kSnapshots, kSamples };

// What is to be opened, down to each attr.
struct Plan {
  const Settings& settings;
  std::vector<Event> events;  // the trace event is the first
  std::vector<int32_t> cpus;  // empty for a ring per thread
  const TraceHardware* hardware = nullptr;
  AuxMode aux_mode = AuxMode::kNone;
  RingSizes rings;
  bool switch_records = false;  // from the event that reports maps and threads

  bool per_cpu() const { return !cpus.empty(); }
  Event& trace() { return events.front(); }
  const Event& trace() const { return events.front(); }
  // As a group of its own. References to other events do not survive this.
  Event& add(Event event);
  bool records_kernel() const;
};

// The attrs are those that perf would open for the same command line.
Plan make_plan(const Settings& settings, Warnings& warnings);

}  // namespace branchline::record
