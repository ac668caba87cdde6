#pragma once

#include <string>
#include <string_view>

#include "output/wording.h"
#include "query/fleet/latencies.h"

// The latency of a function in many recordings, with a part for each build that has it.
namespace branchline::output::latency {

std::string builds_as_text(std::string_view function, const query::fleet::Latencies& latencies,
                           Clock clock);
std::string builds_as_json(std::string_view function, const query::fleet::Latencies& latencies,
                           Clock clock);

}  // namespace branchline::output::latency
