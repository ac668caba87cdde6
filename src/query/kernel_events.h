#pragma once

// What a recording says of the kernel's doings, beyond trace and switches.

#include <cstdint>
#include <functional>
#include <vector>

#include "query/session.h"

namespace branchline::query {

// One thread has ended the wait of another.
struct Wake {
  int32_t tid;
  int32_t waker;
  uint64_t time;  // within the wait
};

// From the emulator's notes, and from samples of the tracepoint sched:sched_waking.
void find_wakes(const Session& session, const std::function<void(const Wake&)>& visit);

// A signal has ended a process.
struct Death {
  int32_t pid;
  int32_t tid;  // that got the signal; -1 if unknown
  int signal;   // 0 if unknown, as is `time`
  uint64_t time;
};

// By pid.
std::vector<Death> deaths_in(const Session& session);

}  // namespace branchline::query
