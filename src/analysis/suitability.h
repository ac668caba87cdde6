#pragma once

// Not every recording can give what was asked for, and no request is dropped without a word.

#include "analysis/filter.h"
#include "engine/source.h"

namespace branchline::analysis {

// Throws UsageError if the trace or the samples lack what a filter looks at.
void check_filters(const Filter& filter, bool by_time, const engine::Source& source);

}  // namespace branchline::analysis
