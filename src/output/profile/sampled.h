#pragma once

#include <string>

#include "base/warnings.h"
#include "output/profile/target.h"
#include "query/counts/branch_counts.h"

// Trace is decoded with the code, so it cannot contradict it. Samples are counted without.
namespace branchline::output::profile {

// Why the branches cannot be those of the target's code; empty if they can. Hardware records a few
// false ones. It allows for fewer if nothing else has shown that the binary is the one that ran.
std::string contradiction(const query::counts::BranchCounts& counts, const Target& target,
                          bool has_build_id);

// Leaves out the branches and ranges that the code does not allow, and works out the ranges
// between branches that were sampled alone. Throws Error if there is a contradiction().
void make_flow_of_samples(query::counts::BranchCounts& counts, const Target& target,
                          Warnings& warnings);

}  // namespace branchline::output::profile
