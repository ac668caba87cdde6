#pragma once

#include <span>
#include <string>
#include <string_view>

#include "output/json.h"
#include "output/wording.h"
#include "query/latency/explanation.h"

namespace branchline::output::latency {

using query::latency::Measurements;

// "1000 calls, and 2 uncertain. Times are simulated."
std::string count_of_calls(const Measurements& measured, Clock clock);
// "min 239 ns  p50 261 ns ..."
std::string percentiles(const query::latency::Distribution& durations, Clock clock);

// `inlined_into` has the functions in which calls were not measured. `explanation` may be null.
// For calls from several recordings, `holders` has that of each of the slowest.
std::string as_text(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock,
                    const query::latency::Explanation* explanation,
                    std::span<const std::string> holders = {});
std::string as_json(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock,
                    const query::latency::Explanation* explanation);
void add_members(IndentedJson& json, std::string_view function, const Measurements& measured,
                 std::span<const std::string> inlined_into, Clock clock,
                 std::span<const std::string> holders);

}  // namespace branchline::output::latency
