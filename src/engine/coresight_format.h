#pragma once

#include "engine/format.h"

namespace branchline::engine {

// Arm CoreSight, in a recording or a debugger's snapshot folder.
extern const Format kCoreSightFormat;

}  // namespace branchline::engine
