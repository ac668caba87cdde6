#pragma once

#include <span>
#include <string>
#include <string_view>

#include "output/wording.h"
#include "query/latency/latency.h"

namespace branchline::output::latency {

using query::latency::Measurements;

// The first few, and the number of the rest.
std::string short_list(std::span<const std::string> names);

// `inlined_into` has the functions in which calls were not measured.
std::string as_text(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock, bool explains);
std::string as_json(std::string_view function, const Measurements& measured,
                    std::span<const std::string> inlined_into, Clock clock, bool explains);

}  // namespace branchline::output::latency
