#pragma once

#include <vector>

#include "query/contexts/context_counts.h"
#include "query/counts/targets.h"
#include "query/session.h"

namespace branchline::query::contexts {

// Counts each target's code by calling context, from true stacks, and trims that to a budget. The
// result is by target, and may be shorter than their number. Throws Error without trace.
std::vector<ContextCounts> count_contexts(Session& session, const counts::TargetOf& target_of,
                                          size_t budget, engine::Statistics& statistics);

}  // namespace branchline::query::contexts
