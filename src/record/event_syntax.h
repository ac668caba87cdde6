#pragma once

#include <vector>

#include "record/event.h"
#include "record/settings.h"

namespace branchline::record {

// From perf's syntax. Throws UsageError, or Error for a PMU that this machine lacks.
std::vector<Event> parse_events(const std::vector<EventRequest>& requests);

}  // namespace branchline::record
