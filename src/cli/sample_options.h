#pragma once

#include "cli/options.h"
#include "record/settings.h"

namespace branchline::cli {

// The options of `record` that say what a sample holds, and where samples are taken.
void add_sample_options(Options& options, record::Settings& settings);

}  // namespace branchline::cli
