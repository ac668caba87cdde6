#pragma once

// Not every recording can give what was asked for, and no request is dropped without a word.

#include "analysis/filter.h"
#include "analysis/itrace.h"
#include "base/warnings.h"
#include "engine/source.h"

namespace branchline::analysis {

// Throws UsageError if the trace or the samples lack what a filter looks at.
void check_filters(const Filter& filter, bool by_time, const engine::Source& source);

// Takes out the letters that the source's trace cannot serve, and warns of them.
void fit_to_trace(Itrace& itrace, const engine::Source& source, Warnings& warnings);

}  // namespace branchline::analysis
