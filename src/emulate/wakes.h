#pragma once

#include <cstdint>
#include <set>
#include <unordered_map>

#include "emulate/protocol.h"
#include "emulate/wait.h"

namespace branchline::emulate {

// A system call in progress.
struct PendingCall {
  TaskId task;
  CallStart start;
  uint64_t time;    // in cycles, as all that is not called real
  uint64_t number;  // in the order in which calls really began
};

// The end of a thread's last wait for anything but a lock, or else the thread's start.
struct LastWait {
  uint64_t time = 0;
  uint64_t real_time = 0;
};

// Tells when a wait ends in simulated time.
//
// A wait for the outside world has its real length. But real time says little about a wait for a
// traced thread, which QEMU slows down many times: that ends when the thread gets to its wake-up.
class Wakes {
 public:
  Wakes();

  PendingCall begin(TaskId task, const CallStart& start, uint64_t time, LastWait last_wait);
  // For a call that has waited.
  uint64_t end_of(const PendingCall& call, const CallEnd& end) const;
  // For one that still does, and has for `length`. A thread that has yet to wake it may be earlier.
  uint64_t earliest_end_of(const PendingCall& call, uint64_t length) const;
  void finish(const PendingCall& call, Ending ending);

  // No call that is yet to be finished has ended before this.
  void set_real_time(uint64_t now);

 private:
  struct Wake {
    uint64_t time;
    uint64_t real_time;
    uint64_t call;
    uint64_t last_call;  // of those that it may have woken
    LastWait last_wait;  // of its thread
  };

  static uint64_t longest_wait_for(const Wake& wake, const CallEnd& end);
  Condition without_outside(Condition condition) const;

  std::set<uint64_t> inherited_inodes_;
  std::unordered_map<uint64_t, Wake> latest_;  // by condition
  uint64_t calls_ = 0;
  uint64_t real_time_ = 0;
};

}  // namespace branchline::emulate
