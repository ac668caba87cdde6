#pragma once

// A pass over the trace that reports, in order, each run of a wanted block. The workers look up the
// code, so all that is left to the main thread is what depends on order.

#include <cstdint>
#include <span>

#include "query/code/code_map.h"

namespace branchline::query::code {

struct Visit {
  enum class Kind : uint8_t {
    kRun,         // `count` instructions ran, after which the time was `time`
    kUnselected,  // the same, where the filter leaves them out
    kResume,      // trace began again, at `time`
    kGap,         // what ran here is not known
    kCycles,      // `time` cycles had passed in all after the next run
  };
  // Of Block::branch. It is not known if trace ends there.
  enum class Outcome : uint8_t { kUnknown, kNotTaken, kTaken };

  Block* block = nullptr;         // null unless it is a kRun of wanted code
  const Place* target = nullptr;  // of an indirect branch, if the trace gives it
  uint64_t time = 0;              // in ticks; it may be 0, or lower than the one before
  uint32_t count = 0;
  Kind kind = Kind::kRun;
  Outcome outcome = Outcome::kUnknown;
};

class Visitor {
 public:
  virtual ~Visitor() = default;

  virtual void take(size_t stream, const trace::Context& context,
                    std::span<const Visit> visits) = 0;
  // The stream does not go on from where it was.
  virtual void interrupt(size_t stream) = 0;
  virtual void end_thread(int32_t /*tid*/) {}
};

struct VisitRequest {
  bool cycles = false;
  // Report what threads do on the CPUs that the filter leaves out, and when they end.
  bool follows_threads = false;
};

// The session must have instruction trace. Of the filter, times, CPUs and threads count.
engine::Statistics visit_code(Session& session, const Filter& filter, CodeMap& code,
                              VisitRequest request, Visitor& visitor);

}  // namespace branchline::query::code
