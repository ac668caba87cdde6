#pragma once

#include "output/profile/format.h"

namespace branchline::output::profile {

// pprof's protocol buffer, compressed with gzip.
extern const Format kPprof;

}  // namespace branchline::output::profile
