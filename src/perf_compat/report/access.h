#pragma once

#include <cstdint>
#include <string>

#include "perf_compat/report/settings.h"
#include "perf_compat/report/tally.h"

// The columns that describe a sample's cost and its access to memory.
namespace branchline::perf_compat::report {

// Samples share a row if this is equal. Not for Key::kDataDso, which goes by name.
uint64_t access_value(Key key, const Access& access);

size_t access_width(Key key, const Access& access);

// `samples` is the row's number of them, and `level` the letter in "[k]".
void append_access(std::string& out, Key key, const Access& access, uint64_t samples, char level);

}  // namespace branchline::perf_compat::report
