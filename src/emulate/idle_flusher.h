#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "emulate/machine.h"

namespace branchline::emulate {

// Simulated time stands still while the program waits, so rounds would too. What it did before
// is written after a while all the same, for a reader of the pipe or in case we are killed.
// An extra round shifts later sync points, so a program that is merely slow must not get one.
class IdleFlusher {
 public:
  using Time = std::chrono::steady_clock::time_point;

  IdleFlusher(Machine& machine, Time now) : machine_(machine), last_change_(now) {}

  void check(Time now) {
    constexpr std::chrono::milliseconds kIdle(500);
    const uint64_t progress = machine_.progress();
    if (std::exchange(seen_, progress) != progress) last_change_ = now;
    if (now - last_change_ > kIdle && machine_.has_unwritten()) machine_.finish_round();
  }

 private:
  Machine& machine_;
  uint64_t seen_ = 0;
  Time last_change_;
};

}  // namespace branchline::emulate
