#pragma once

#include "query/session.h"

namespace branchline::query::counts {

// Whether the trace has all that the program did, so that what it lacks never ran. In doubt it has
// not. `statistics` are those of a pass over it.
bool is_whole_run(const Session& session, const engine::Statistics& statistics);

}  // namespace branchline::query::counts
