#pragma once

#include <cstdint>

namespace branchline::emulate {

// Other work on the machine, which takes the CPU away now and then. The thread may come back on
// another. The choices follow a fixed sequence, so one thread gives the same trace each time.
class Noise {
 public:
  static constexpr uint64_t kCyclesAway = 30'000;

  explicit Noise(bool is_on) : is_on_(is_on) {}

  bool preempts_in_call() { return one_time_in(16); }
  bool preempts_at_tick() { return one_time_in(4); }
  bool migrates() { return one_time_in(2); }

 private:
  bool one_time_in(unsigned times) {
    random_ = random_ * 6364136223846793005 + 1442695040888963407;  // Knuth's MMIX generator
    return is_on_ && (random_ >> 33) % times == 0;
  }

  bool is_on_;
  uint64_t random_ = 1;
};

}  // namespace branchline::emulate
