#pragma once

// The panels that are about one function. Each reply takes a pass of its own.

#include <string>

#include "view/range.h"

namespace branchline::view {

std::string source_panel(Range& range, const Parameters& parameters);
std::string latency_panel(Range& range, const Parameters& parameters);
// Of the calls whose durations lie in one bar of the histogram.
std::string explanation_panel(Range& range, const Parameters& parameters);

}  // namespace branchline::view
