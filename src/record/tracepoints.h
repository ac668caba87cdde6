#pragma once

#include <string_view>
#include <vector>

#include "perfdata/writer.h"
#include "record/event.h"

// What tracefs says about the kernel's tracepoints. As with perf, the variable TRACEFS_PATH
// replaces its mount point.
namespace branchline::record {

// Either name may have wildcards. Throws Error if there is none.
std::vector<Event> find_tracepoints(std::string_view system, std::string_view name);

// The formats of those events that are tracepoints, as Feature::kTracingData has them. Empty if
// none is.
perfdata::Payload describe_tracepoints(const std::vector<Event>& events);

}  // namespace branchline::record
