#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/chunks.h"
#include "history/history.h"
#include "perfdata/trigger.h"
#include "query/session.h"

namespace branchline::query {

// A number that a program put into its trace, with branchline_mark() or with PTWRITE.
struct Mark {
  uint64_t number;
  uint64_t time;  // in nanoseconds; 0 if the trace has no times
  history::Thread thread;
  int32_t cpu;
  uint64_t address;  // of the code that wrote it
};

// Visits the marks that the session's filter keeps, in the order of the trace. Throws Error if the
// input has no trace.
engine::Statistics find_marks(Session& session, const std::function<void(const Mark&)>& visit);

// Why a flight recorder kept the recording. Empty for any other.
std::vector<perfdata::Trigger> triggers_of(const Session& session);

}  // namespace branchline::query
