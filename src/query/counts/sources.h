#pragma once

#include <optional>
#include <string>

#include "query/counts/binary_counts.h"
#include "query/counts/tally.h"
#include "query/session.h"

namespace branchline::query::counts {

// The best source of branches that the session has.
std::optional<BinaryCounts::Source> source_of_branches(const Session& session);
// What to tell the user if it has none.
std::string why_no_branches(const Session& session);

Branches count_from(BinaryCounts::Source source, Session& session, const BranchQuery& query);

}  // namespace branchline::query::counts
