#pragma once

#include <string_view>

#include "output/profile/target.h"
#include "query/counts/binary_counts.h"

namespace branchline::output::profile {

// Turns offsets from the anchor of the kernel or a module into offsets of the target's file. What
// lies outside its code is left out. Without an anchor there is nothing to do.
void move_into_file(query::counts::BranchCounts& counts, std::string_view anchor,
                    const Target& target);

}  // namespace branchline::output::profile
