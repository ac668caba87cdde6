#pragma once

#include <cstdint>
#include <unordered_map>

#include "emulate/protocol.h"

namespace branchline::emulate {

// A goroutine sleeps without a system call while others keep its thread busy. Their simulated work
// takes far less time than the sleep, which must keep its length all the same.
class GoTimers {
 public:
  void set(uint64_t goroutine, int64_t nanoseconds, uint64_t time, uint64_t real_time) {
    if (nanoseconds <= 0) return;
    timers_[goroutine] = {time + cycles_in(nanoseconds), real_time + nanoseconds};
  }

  void park(uint64_t goroutine) {
    const auto found = timers_.find(goroutine);
    if (found != timers_.end()) found->second.is_awaited = true;
  }

  // The earliest time for it to go on. A timer that has not really expired did not end its wait.
  uint64_t resume(uint64_t goroutine, uint64_t real_time) {
    const auto found = timers_.find(goroutine);
    if (found == timers_.end() || !found->second.is_awaited) return 0;
    const Timer timer = timers_.extract(found).mapped();
    return real_time >= timer.real_end ? timer.end : 0;
  }

 private:
  struct Timer {
    uint64_t end;
    uint64_t real_end;
    bool is_awaited = false;
  };

  std::unordered_map<uint64_t, Timer> timers_;  // each goroutine's latest
};

}  // namespace branchline::emulate
