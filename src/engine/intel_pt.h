#pragma once

#include "engine/format.h"

namespace branchline::engine {

// Intel Processor Trace, in a recording or as a bare stream.
extern const Format kIntelPtFormat;

}  // namespace branchline::engine
