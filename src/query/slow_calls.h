#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "query/session.h"

namespace branchline::query {

struct CallLimit {
  std::string function;  // as `latency` takes it
  uint64_t nanoseconds;
};

// Finds the calls that take longer than a limit, in trace that comes as a series of recordings.
// Each must repeat the end of the one before, from a sync point on. A call may span any number.
class SlowCalls {
 public:
  struct Call {
    size_t limit;  // its index
    int32_t pid;
    int32_t tid;
    uint64_t start;
    uint64_t end;
  };

  explicit SlowCalls(std::vector<CallLimit> limits)
      : limits_(std::move(limits)), has_run_(limits_.size()) {}

  // The outermost slow calls that end in the new part, by their ends. In the last recording, also
  // those that do not end. Throws Error if the trace has no times.
  std::vector<Call> take(Session& session, bool is_last);

  // A call on a coroutine that is suspended can be followed only if the next recording reaches back
  // to its start. This is the earliest such start.
  std::optional<uint64_t> needs_trace_from() const { return needs_trace_from_; }
  // For when the next recording does not follow on, and for threads that have ended.
  void forget_open_calls();
  void forget_threads(const std::function<bool(int32_t tid)>& has_ended);

  bool has_run(size_t limit) const { return has_run_[limit]; }

 private:
  class Timer;

  struct Past {
    int32_t pid = -1;
    uint64_t seen_until = 0;
    std::map<size_t, uint64_t> starts;  // of the calls that were open then, by limit
  };

  std::vector<CallLimit> limits_;
  std::vector<bool> has_run_;
  std::map<int32_t, Past> threads_;
  std::optional<uint64_t> needs_trace_from_;
};

}  // namespace branchline::query
