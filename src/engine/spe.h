#pragma once

#include "engine/survey.h"
#include "engine/trace_source.h"

namespace branchline::engine {

// `ignore_time` decodes as if the records had no timestamps.
TraceSource open_spe(const perfdata::Recording& recording, const Survey& survey, bool ignore_time);

}  // namespace branchline::engine
