#pragma once

#include <cstdint>
#include <span>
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
  std::vector<Event> events;  // the trace events come first
  std::vector<int32_t> cpus;  // empty for a ring per thread
  const TraceHardware* hardware = nullptr;
  AuxMode aux_mode = AuxMode::kNone;
  RingSizes rings;
  uint64_t spare_pages = 0;     // to leave lockable beside each ring, for those of triggers
  bool switch_records = false;  // from the event that reports maps and threads
  bool text_pokes = false;      // records of changes to the kernel's code

  bool per_cpu() const { return !cpus.empty(); }
  Event& trace() { return events.front(); }
  const Event& trace() const { return events.front(); }
  // As a group of its own. References to other events do not survive this.
  Event& add(Event event);
  // The group that starts at this index.
  std::span<Event> group_at(size_t first);
  bool leads(size_t index) const;
  bool records_kernel() const;

  // These answer a refusal by the kernel. Each returns false if it does not apply to the event.
  // Makes each member of a weak group stand alone.
  bool break_group(size_t index);
  // For an event that one kind of core lacks: leaves it to the others, or names no kind.
  bool leave_to_other_cores(size_t index);
};

// What the default rings lock for each CPU, with room for a trigger.
uint64_t default_ring_bytes();

// The attrs are those that the newest perf would open for the same command line.
Plan make_plan(const Settings& settings, Warnings& warnings);

}  // namespace branchline::record
