#pragma once

#include "engine/format.h"

namespace branchline::engine {

// Arm's Statistical Profiling Extension.
extern const Format kSpeFormat;

}  // namespace branchline::engine
