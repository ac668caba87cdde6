#pragma once

#include <string>
#include <string_view>

#include "output/wording.h"
#include "query/latency/explanation.h"

namespace branchline::output::latency {

// One HTML file, without scripts. `input` names the recording.
std::string as_page(std::string_view function, std::string_view input,
                    const query::latency::Measurements& measured,
                    const query::latency::Explanation& explanation, Clock clock);

}  // namespace branchline::output::latency
