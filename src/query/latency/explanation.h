#pragma once

// Why calls were slow: what they did that the median call did not, grouped by where that was.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "query/calls/walk.h"
#include "query/latency/latency.h"

namespace branchline::query::latency {

using Path = std::vector<const calls::Function*>;  // callers first

// Which calls to explain. Only outermost ones count, and only if they are slower than the median.
struct Choice {
  uint64_t least = 0;  // both are durations, and included
  uint64_t most = UINT64_MAX;
  std::optional<Call> around;  // only the call that is this one, or holds it
  size_t examples = 5;         // for each cause

  // The slowest hundredth if a quarter slower than the median, and any call of three times that.
  static Choice usual(const Measurements& measured);
};

struct SlowCall {
  Call call;
  Blockage longest;                     // empty unless it is a good part of the extra time
  int32_t waker = 0;                    // the thread that ended that; 0 if unknown
  std::vector<uint64_t> marks;          // the first few of those that it wrote
  std::optional<uint64_t> mark_before;  // its thread's latest, if it wrote none
};

// A place in the slow calls, beside the same in the median call. Callees are included.
struct Difference {
  Path path;      // below the function
  uint64_t time;  // the mean, as is `calls`
  double calls;
  uint64_t median_time;
  uint64_t median_calls;
  bool is_new;  // the median call never got there

  uint64_t extra() const { return time > median_time ? time - median_time : 0; }
};

// Who ended the waits of a cause's slowest calls, and what those threads did while the waits
// lasted.
struct Wakers {
  struct Thread {
    int32_t tid;
    std::string_view comm;  // empty if it was not traced
  };
  struct Activity {
    Path stack;
    double share;  // of the time waited
  };

  uint64_t waits = 0;    // that were looked up
  uint64_t unknown = 0;  // of those: a timer or a device ended them, or it was not recorded
  std::vector<Thread> threads;
  std::vector<Activity> activities;  // the greatest first
};

struct Cause {
  Path path;  // below the function; empty for its own code
  uint64_t calls = 0;
  uint64_t shortest = 0;
  uint64_t longest = 0;
  uint64_t extra = 0;                   // of all its calls over the median
  uint64_t extra_in_path = 0;           // the part of that
  std::vector<Difference> differences;  // parents first; the first is the whole call
  std::vector<SlowCall> slowest;        // first
  Wakers wakers;
};

struct Explanation {
  Choice choice;
  std::optional<Call> median;  // none without two calls to compare
  uint64_t calls = 0;
  uint64_t extra = 0;
  std::vector<Cause> causes;  // the most extra time first
};

// `measured` is from an earlier pass of the same walk. This takes one or two more over the
// function's calls, and one over all the trace if another thread ended a wait.
Explanation explain(Session& session, calls::Walk& walk, Targets& targets,
                    const Measurements& measured, const Choice& choice);

// Fills in the marks, in a pass over all the trace. It needs times.
void add_marks(Session& session, Explanation& explanation);

}  // namespace branchline::query::latency
