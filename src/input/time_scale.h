#pragma once

#include <cstdint>

namespace branchline::input {

// Converts between the trace's ticks and perf's nanoseconds. Both ways round down.
struct TimeScale {
  uint64_t shift = 0;
  uint64_t multiplier = 1;
  uint64_t zero = 0;

  // With a multiplier of 0 the two clocks are unrelated: ticks only give the trace its order, all
  // of it is shown at `zero`, and it follows all records.
  bool relates_clocks() const { return multiplier != 0; }

  uint64_t to_nanoseconds(uint64_t ticks) const {
    return zero + static_cast<uint64_t>(Wide{ticks} * multiplier >> shift);
  }
  // 0 for a time from before the first tick.
  uint64_t to_ticks(uint64_t nanoseconds) const {
    return static_cast<int64_t>(nanoseconds - zero) < 0 ? 0 : duration_in_ticks(nanoseconds - zero);
  }
  // A record's place on the trace's clock. Time 0 means "before all else".
  uint64_t ticks_at(uint64_t time) const { return time == 0 ? 0 : to_ticks(time); }
  uint64_t duration_in_ticks(uint64_t nanoseconds) const {
    if (!relates_clocks()) return 0;
    return static_cast<uint64_t>((Wide{nanoseconds} << shift) / multiplier);
  }

 private:
  __extension__ using Wide = unsigned __int128;
};

}  // namespace branchline::input
