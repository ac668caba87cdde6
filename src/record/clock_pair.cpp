#include "record/clock_pair.h"

#include <cstdint>

namespace branchline::record {

std::optional<perfdata::ClockReading> read_clock_pair(const perfdata::CounterClock& clock) {
  constexpr int kTries = 5;  // an interrupt may come between the two
  if (!clock.has_zero) return std::nullopt;
  perfdata::ClockReading best;
  uint64_t shortest = UINT64_MAX;
  for (int i = 0; i < kTries; ++i) {
    const uint64_t before = perfdata::read_ticks();
    const uint64_t monotonic = perfdata::read_monotonic_clock();
    const uint64_t span = perfdata::read_ticks() - before;
    if (span >= shortest) continue;
    shortest = span;
    best = {.monotonic = monotonic, .ticks = before + span / 2};
  }
  best.time = perfdata::time_at_ticks(clock, best.ticks);
  return best;
}

}  // namespace branchline::record
