#pragma once

#include <cstdint>
#include <ctime>

namespace branchline::perfdata {

// What ties a JIT compiler's stamps to a recording's times. Our recorders write it as the body of a
// READ record, of which perf makes nothing.
struct ClockReading {
  enum class Kind : uint64_t {
    // `monotonic` and `time` were read together, and both clocks run steadily.
    kPair = 0x726961706b636c63,  // "clckpair"
    // Time is simulated. What the process had stamped by these readings is in force from here on.
    kCheckpoint = 0x6b6568636b636c63,  // "clckchek"
  };

  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t count = 0;  // where a counter's value would be
  Kind kind = Kind::kPair;
  uint64_t monotonic = 0;
  uint64_t ticks = 0;
  uint64_t time = 0;
};

inline uint64_t read_monotonic_clock() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

// The processor's counter, which a TIME_CONV record converts. 0 where there is none.
inline uint64_t read_ticks() {
  uint64_t ticks = 0;
#if defined(__x86_64__)
  ticks = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
#endif
  return ticks;
}

// For a TimeConv or a CounterClock.
template <typename Conversion>
uint64_t time_at_ticks(const Conversion& clock, uint64_t ticks) {
  if (clock.is_short) ticks = clock.cycles + ((ticks - clock.cycles) & clock.mask);
  return clock.zero + static_cast<uint64_t>(static_cast<__uint128_t>(ticks) * clock.multiplier >>
                                            (clock.shift & 63));
}

}  // namespace branchline::perfdata
