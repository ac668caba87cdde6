#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>

#include "emulate/protocol.h"
#include "emulate/wakes.h"
#include "perfdata/thread_note.h"

namespace branchline::emulate {

// The trace of one CPU or one thread.
struct TraceBuffer {
  std::unique_ptr<Encoder> encoder;
  uint32_t index = 0;
  uint64_t collected = 0;    // bytes
  uint64_t piece_start = 0;  // the time from which it has not been collected
  uint64_t piece_round = 0;  // and the round in which that was
};

// A thread, as the simulated kernel sees it.
struct Task {
  TaskId id;
  TaskId parent;
  // Whoever runs the task keeps these two up to date.
  uint64_t clock = 0;
  uint64_t address = 0;  // of the next instruction

  uint64_t born = 0;
  uint64_t next_tick = 0;    // when the machine needs a turn
  uint64_t counted = 0;      // its work in user space is counted up to here
  uint64_t time_stated = 0;  // the last time that its trace gave exactly
  bool in_user = false;
  bool paused = false;
  bool on_cpu = false;
  bool has_left_to_wait = false;  // when it was last switched out
  size_t cpu = 0;                 // the present one, or else the last
  std::set<size_t> traced_on_cpus;
  TraceBuffer buffer;  // with --per-thread

  std::optional<PendingCall> call;
  std::optional<perfdata::ThreadNote>
      call_note;  // names that call, should the thread leave its CPU
  LastWait last_wait;
  std::optional<uint64_t> asleep_since;  // the real time at which it was seen to wait in the call
};

}  // namespace branchline::emulate
