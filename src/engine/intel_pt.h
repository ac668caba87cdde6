#pragma once

#include <string>

#include "engine/survey.h"
#include "engine/trace_source.h"

namespace branchline::engine {

// `ignore_time` decodes as if the trace had no timestamps.
TraceSource open_intel_pt(const perfdata::Recording& recording, const Survey& survey,
                          bool ignore_time);

// A bare stream, such as other collectors write, of one thread.
TraceSource open_raw_intel_pt(Bytes trace, trace::ThreadId thread, const std::string& cpuid);

// Whether the first records describe Intel PT that has times.
bool starts_as_timed_intel_pt(const perfdata::Recording& recording);

}  // namespace branchline::engine
