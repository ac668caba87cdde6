#pragma once

#include "input/format.h"

namespace branchline::formats::spe {

// Arm's Statistical Profiling Extension.
extern const input::Format kFormat;

}  // namespace branchline::formats::spe
