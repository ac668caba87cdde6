#pragma once

#include "record/event_set.h"
#include "record/flight/trace_log.h"

namespace branchline::record {

// For the log of what these events write. Throws UsageError if their calls cannot be timed.
TraceLog::Layout layout_for(const Plan& plan, const EventSet& events);

}  // namespace branchline::record
