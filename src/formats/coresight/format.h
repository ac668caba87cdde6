#pragma once

#include "input/format.h"

namespace branchline::formats::coresight {

// Arm CoreSight, in a recording or a debugger's snapshot folder.
extern const input::Format kFormat;

}  // namespace branchline::formats::coresight
