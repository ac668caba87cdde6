#pragma once

#include <string>
#include <string_view>

#include "output/latency/latency.h"
#include "output/wording.h"

namespace branchline::output::latency {

std::string as_text(std::string_view function, const Measurements& measured, Clock clock,
                    bool explains);
std::string as_json(std::string_view function, const Measurements& measured, Clock clock,
                    bool explains);

}  // namespace branchline::output::latency
