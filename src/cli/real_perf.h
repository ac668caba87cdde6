#pragma once

#include "cli/options.h"

namespace branchline::cli {

// Replaces this process with the first perf on the PATH that is not branchline. It returns only if
// there is none. `command_line` starts with the program's name.
void hand_to_real_perf(Arguments command_line);

}  // namespace branchline::cli
