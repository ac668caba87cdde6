#pragma once

#include <string>

#include "output/wording.h"
#include "query/last_calls.h"

namespace branchline::output::last {

std::string as_text(const query::LastCalls::Account& account, Clock clock);
std::string as_json(const query::LastCalls::Account& account, Clock clock);

}  // namespace branchline::output::last
