#pragma once

#include "engine/format.h"

namespace branchline::engine {

// Every kind of trace that the program reads.
Formats all_formats();

}  // namespace branchline::engine
