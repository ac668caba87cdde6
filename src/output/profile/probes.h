#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "output/profile/executed.h"

namespace branchline::output::profile {

// With -fpseudo-probe-for-profiling, clang lists where each block of the source starts, however
// often it has copied the block. This is how often a block ran in all its copies, by the position
// of each and by the number of inlined calls that it is in. Empty for other binaries.
using ProbeCounts = std::map<std::pair<uint64_t, size_t>, uint64_t>;

ProbeCounts count_probes(const Executed& executed);

}  // namespace branchline::output::profile
