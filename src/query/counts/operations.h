#pragma once

#include "query/counts/tally.h"
#include "query/session.h"

namespace branchline::query::counts {

// Counts the branches among the single operations that the session's trace has sampled.
Branches count_operations(Session& session, const BranchQuery& query);

}  // namespace branchline::query::counts
