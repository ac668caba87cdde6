#pragma once

#include <optional>

#include "perfdata/clock_reading.h"
#include "perfdata/preamble.h"

namespace branchline::record {

// CLOCK_MONOTONIC and perf's own clock, read together. Nothing if the kernel does not show how the
// second follows the processor's counter.
std::optional<perfdata::ClockReading> read_clock_pair(const perfdata::CounterClock& clock);

}  // namespace branchline::record
