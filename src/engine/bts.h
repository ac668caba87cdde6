#pragma once

#include "engine/format.h"

namespace branchline::engine {

// Intel's Branch Trace Store.
extern const Format kBtsFormat;

}  // namespace branchline::engine
