#include "input/jit_clock.h"

#include <algorithm>
#include <ctime>

#include "perfdata/clock_reading.h"

namespace branchline::input {

JitClock::JitClock(const perfdata::Recording& recording)
    : is_monotonic_(recording.events().front().attr.use_clockid &&
                    recording.events().front().attr.clockid == CLOCK_MONOTONIC) {}

bool JitClock::is_known(const perfdata::JitDump& dump) const {
  if (dump.counts_ticks) return conversion_ && conversion_->multiplier != 0;
  return is_monotonic_ || !offsets_.empty();
}

// The two clocks drift apart as NTP steers one of them.
uint64_t JitClock::offset_at(uint64_t monotonic) const {
  const auto after = offsets_.upper_bound(monotonic);
  if (after == offsets_.begin()) return after->second;
  const auto before = std::prev(after);
  if (after == offsets_.end()) return before->second;
  const auto drift = static_cast<int64_t>(after->second - before->second);
  return before->second + static_cast<uint64_t>(__int128_t{drift} * (monotonic - before->first) /
                                                (after->first - before->first));
}

uint64_t JitClock::time_of(uint64_t stamp, const perfdata::JitDump& dump, uint64_t mapped) const {
  if (dump.counts_ticks) {
    return is_known(dump) ? perfdata::time_at_ticks(*conversion_, stamp) : mapped;
  }
  if (is_known(dump)) return is_monotonic_ ? stamp : stamp + offset_at(stamp);
  // For a process that was running already, all there is to go by is that both count from boot.
  return mapped == 0 ? stamp : mapped + (stamp - std::min(stamp, dump.first_stamp));
}

}  // namespace branchline::input
