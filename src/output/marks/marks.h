#pragma once

#include <string>

#include "output/wording.h"
#include "perfdata/trigger.h"
#include "query/session.h"

namespace branchline::output::marks {

// "serve took 5.02 ms"
std::string reason_text(const perfdata::Trigger& trigger);

// Each writes why the recording was kept, if it says so, and then its marks.
engine::Statistics write_text(query::Session& session, const Write& write);
engine::Statistics write_json(query::Session& session, const Write& write);

}  // namespace branchline::output::marks
