#pragma once

#include <string>
#include <vector>

#include "symbols/resolver.h"

namespace branchline::perf_compat::script {

// One function that is running at a location.
struct SourcePlace {
  std::string inlined;  // its name, unless it is the one that the others were inlined into
  std::string line;     // "\n  FILE:LINE"; empty if unknown
};

// Innermost first, and never empty.
std::vector<SourcePlace> source_places(const symbols::Location& location, bool with_inlined);

}  // namespace branchline::perf_compat::script
