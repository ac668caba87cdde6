#pragma once

#include "emulate/channel.h"
#include "emulate/processes.h"

namespace branchline::emulate {

// Finds pthread_join, and the timers and scheduler of Go, in newly mapped code.
WatchedFunctions find_watched_functions(const Mapping& mapping);

}  // namespace branchline::emulate
