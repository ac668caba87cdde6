#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "emulate/protocol.h"
#include "emulate/streams.h"
#include "emulate/wait.h"

namespace branchline::emulate {

// A system call in progress.
struct PendingCall {
  TaskId task;
  CallStart start;
  uint64_t time;    // in cycles, as all that is not called real
  uint64_t number;  // in the order in which calls really began
  uint64_t not_before = 0;
  // What it has found, where that is more exact than what it awaited.
  std::vector<Condition> found;
};

// The end of a thread's last wait for anything but a lock, or else the thread's start.
struct LastWait {
  uint64_t time = 0;
  uint64_t real_time = 0;
};

// Tells when a system call ends in simulated time.
//
// A wait for the outside world has its real length. But real time says little about a wait for a
// traced thread, which QEMU slows down many times: that ends when the thread gets to its wake-up.
// For the same reason a call may find at once what it would natively have had to wait for.
class Wakes {
 public:
  PendingCall begin(TaskId task, const CallStart& start, uint64_t time, LastWait last_wait);
  // The call closes this stream too, at some time after it has begun.
  void close(const PendingCall& call, Condition closed);
  // Returns the time of its end, and the thread that it waited for.
  Deed finish(const PendingCall& call, const CallEnd& end);
  // For one that has waited for `length` so far. A thread that has yet to wake it may be earlier.
  uint64_t earliest_end_of(const PendingCall& call, uint64_t length) const;

  void start_process(int32_t pid) { process_ends_.erase(pid); }
  void end_process(int32_t pid, uint64_t time) { process_ends_[pid] = time; }

  // No call that is yet to be finished has ended before this.
  void set_real_time(uint64_t now);

 private:
  struct Wake {
    Deed deed;
    uint64_t real_time;
    uint64_t call;
    uint64_t last_call;  // of those that it may have woken
    LastWait last_wait;  // of its thread
  };

  void bring(const PendingCall& call, Condition brought, LastWait last_wait);
  const Wake* wake_of(const PendingCall& call, Condition condition, uint64_t real_time) const;
  const Wake* signal_for(const PendingCall& call, uint64_t real_time) const;
  std::optional<Deed> take(Condition condition, uint64_t bytes);
  Deed end_by(const PendingCall& call, Condition cause, const CallEnd& end);
  Deed end_of(const PendingCall& call, const CallEnd& end);

  std::unordered_map<uint64_t, Wake> latest_;  // by condition
  std::unordered_map<int32_t, uint64_t> process_ends_;
  Streams streams_;
  uint64_t calls_ = 0;
  uint64_t real_time_ = 0;
  uint64_t wakes_swept_ = 0;  // a real time, as is the next
  uint64_t streams_swept_ = 0;
};

}  // namespace branchline::emulate
