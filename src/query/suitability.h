#pragma once

// Not every recording can give what was asked for, and no request is dropped without a word.

#include "input/source.h"
#include "query/filter.h"

namespace branchline::query {

// Throws UsageError if the trace or the samples lack what a filter looks at.
void check_filters(const Filter& filter, bool by_time, const input::Source& source);

}  // namespace branchline::query
