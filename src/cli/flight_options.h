#pragma once

#include "cli/options.h"
#include "record/settings.h"

namespace branchline::cli {

// The options of `record` that bound what it keeps: triggers, and perf's ways of doing that.
void add_flight_options(Options& options, record::Settings& settings);
// Call it once all options are parsed. Sets what they imply. Throws UsageError.
void check_flight_options(record::Settings& settings);

}  // namespace branchline::cli
