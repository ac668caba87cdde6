#pragma once

#include "query/counts/tally.h"
#include "query/session.h"

namespace branchline::query::counts {

// Whether the event's samples list the last taken branches, with none left out between them.
bool lists_last_branches(const perfdata::Event& event);

// Counts the branches in the samples of such events (LBR, BRBE and AMD's), and the ranges between
// each two.
Branches count_branch_stacks(Session& session, const BranchQuery& query);

}  // namespace branchline::query::counts
