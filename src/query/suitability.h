#pragma once

// Not every recording can give what was asked for, and no request is dropped without a word.

#include "input/source.h"
#include "query/filter.h"

namespace branchline::query {

// Throws UsageError if the trace or the samples lack what a filter looks at.
void check_filters(const Filter& filter, bool by_time, const input::Source& source);

// For a caller that opens several sessions. Throws UsageError.
void require_lasting_files(const files::ImageOptions& images);

// Throws Error unless each name is that of a file in the history, as a Filter has it.
void check_files(std::span<const std::string> dsos, const history::History& history);

}  // namespace branchline::query
