#pragma once

#include <string>

#include "output/wording.h"
#include "query/last_calls.h"

namespace branchline::output::last {

// `inlined` adds inlined frames to the final stacks.
std::string as_text(const query::LastCalls& last, query::calls::Functions& functions, bool inlined,
                    Clock clock);

}  // namespace branchline::output::last
