#pragma once

// How commands write durations and name their clock.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/wording.h"
#include "query/calls/clock.h"

namespace branchline::output {

using query::calls::Clock;
// "1.25 ms", or "1250 ins" for a trace without times.
std::string duration_text(uint64_t duration, Clock clock);
// A value for --time that covers both ends.
std::string window_text(uint64_t start, uint64_t end);
// "real", "simulated" or "none"
std::string_view clock_name(Clock clock);
// A sentence that must accompany figures; empty for real times.
std::string_view clock_caveat(Clock clock);

}  // namespace branchline::output
