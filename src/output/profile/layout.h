#pragma once

#include "output/profile/format.h"

// The formats that say where code is to go.
namespace branchline::output::profile {

extern const Format kPropeller;  // the order of blocks for clang, and of their sections for lld
extern const Format kOrder;      // the order of functions for lld

}  // namespace branchline::output::profile
