#pragma once

#include <string>
#include <string_view>

#include "record/hardware.h"

// From the names of functions to the numbers that the kernel takes.
namespace branchline::record {

// Turns perf's "filter|start|stop|tracestop START [/ SIZE] [@FILE], ..." into the kernel's form.
// START and SIZE may be functions. A name gives a filter for each piece of code that it means.
// Throws UsageError or Error.
std::string resolve_filters(std::string_view text, const Pmu& pmu, TraceHardware::Filters kinds);

}  // namespace branchline::record
