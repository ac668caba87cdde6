#pragma once

#include <string>

#include "perfdata/recording.h"

namespace branchline::perf_compat {

// The block that `--header` prints, with its "# ========" rules. `full` is -I: it adds the
// topology. The features of a pipe follow the block, as they do in perf.
void append_header(std::string& out, const perfdata::Recording& recording, bool full);

}  // namespace branchline::perf_compat
