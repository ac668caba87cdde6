#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "input/time_scale.h"
#include "perfdata/event.h"
#include "trace/decoder.h"
#include "trace/stream.h"

namespace branchline::input {

// A recording's trace, described without regard to the hardware that made it.
struct TraceSource {
  enum class Content : uint8_t {
    kFlow,        // every instruction
    kBranches,    // taken branches alone
    kOperations,  // single instructions, now and then
  };

  Content content = Content::kFlow;
  std::unique_ptr<trace::Protocol> protocol;
  std::vector<trace::Stream> streams;
  perfdata::Event event;  // the one that was traced
  bool timeless = true;
  bool per_cpu = false;
  bool is_partial = false;  // by design: it is snapshots, or address filters left code out
  TimeScale scale;
  uint64_t kernel_start = uint64_t{1} << 63;
  // Timestamps are too coarse to count instructions as ticks between them.
  bool coarse_clock = false;
  uint64_t branch_entry_flags = 0;  // what perf sets on every entry of a branch stack
  bool has_power_events = false;
  unsigned nominal_ratio = 0;  // of the tick rate to the bus clock
  uint64_t bus_kilohertz = 0;
  // Adds what a live recording's survey has gained. Unset if the trace must be seen whole.
  std::function<void(TraceSource&)> catch_up;
  // Set if spans lie outside the recording. It owns their bytes, and does as Source::release().
  std::function<void(Bytes)> release;
  trace::ErrorCode lost_data_code = trace::ErrorCode::kLostData;
};

}  // namespace branchline::input
