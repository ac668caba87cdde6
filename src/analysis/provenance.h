#pragma once

// Where and when a recording was made.

#include <string>

#include "analysis/filter.h"
#include "code/image.h"
#include "engine/source.h"

namespace branchline::analysis {

// Source::search(), with its origin filled in. `path` is the input's.
code::ImageOptions search_with_origin(const engine::Source& source, const std::string& path);

// From the first sample to the last, or else from the first record to the last. It ends at 0 if
// there are no times.
TimeRange time_span(const perfdata::Recording& recording);

}  // namespace branchline::analysis
