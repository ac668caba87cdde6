#pragma once

#include <span>
#include <string>
#include <string_view>

#include "output/wording.h"
#include "query/latency/explanation.h"

namespace branchline::output::latency {

using query::latency::Measurements;

// The first few, and the number of the rest.
std::string short_list(std::span<const std::string> names);

// "1000 calls, and 2 uncertain. Times are simulated."
std::string count_of_calls(const Measurements& measured, Clock clock);
// "min 239 ns  p50 261 ns ..."
std::string percentiles(const query::latency::Distribution& durations, Clock clock);

// `inlined_into` has the functions in which calls were not measured. `explanation` may be null.
std::string as_text(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock,
                    const query::latency::Explanation* explanation);
std::string as_json(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock,
                    const query::latency::Explanation* explanation);

}  // namespace branchline::output::latency
