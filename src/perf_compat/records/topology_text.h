#pragma once

#include <string>

#include "perfdata/features.h"

namespace branchline::perf_compat {

// The header's lines for one of the features that only -I shows.
void append_topology(std::string& out, const perfdata::Features& features,
                     perfdata::Feature feature);

}  // namespace branchline::perf_compat
