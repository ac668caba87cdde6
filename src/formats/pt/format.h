#pragma once

#include "input/format.h"

namespace branchline::formats::pt {

// Intel Processor Trace, in a recording or as a bare stream.
extern const input::Format kFormat;

}  // namespace branchline::formats::pt
