#pragma once

#include "query/counts/tally.h"
#include "query/session.h"

namespace branchline::query::counts {

// Counts the ranges and taken branches of the targets. The session must have trace of branches.
Branches count_branches(Session& session, const BranchQuery& query);

}  // namespace branchline::query::counts
