#pragma once

#include "engine/survey.h"
#include "engine/trace_source.h"

namespace branchline::engine {

TraceSource open_bts(const perfdata::Recording& recording, const Survey& survey);

}  // namespace branchline::engine
