#pragma once

#include "output/profile/target.h"
#include "query/counts/binary_counts.h"
#include "query/counts/tally.h"

namespace branchline::output::profile {

// Adds the callees of indirect calls that left the recorded binary, by name. With a target, it
// leaves out the calls that have no source line there.
void name_callees(const query::counts::Branches::Departures& departures,
                  const symbols::Image& recorded, const Target* target,
                  query::counts::BinaryCounts& ran);

}  // namespace branchline::output::profile
