#pragma once

// What has to be kept of a recording, to answer questions about one window of it.

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "perfdata/excerpt_notes.h"
#include "query/session.h"

namespace branchline::query {

struct Excerpt {
  // A stream from a sync point before the window to one after it.
  struct Part {
    int32_t cpu;               // -1 for a thread's stream
    uint64_t start;            // in nanoseconds; 0 if it is the stream's own start
    uint64_t end;              // UINT64_MAX likewise
    std::vector<Bytes> trace;  // each lies in one buffer of the recording
  };

  TimeRange window;
  TimeRange span;  // as much of it as the recording has
  std::vector<Part> parts;
  uint64_t stream_bytes = 0;  // of the whole streams
  std::vector<perfdata::StackNote> stacks;
};

// The window is the session's. Throws UsageError unless that is one range within the recording.
Excerpt plan_excerpt(Session& session);

}  // namespace branchline::query
