#pragma once

// Where and when a recording was made.

#include <string>

#include "input/source.h"
#include "query/filter.h"
#include "symbols/image.h"

namespace branchline::query {

// Source::search(), with its origin filled in. `path` is the input's.
files::ImageOptions search_with_origin(const input::Source& source, const std::string& path);

// From the first sample to the last, or else from the first record to the last. It ends at 0 if
// there are no times.
TimeRange time_span(const perfdata::Recording& recording);

}  // namespace branchline::query
