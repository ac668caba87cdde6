#pragma once

#include "base/warnings.h"
#include "cli/options.h"

namespace branchline::cli {

// Each returns the exit status, or throws Error.
int list_command(Arguments arguments, Warnings& warnings);
int record_command(Arguments arguments, Warnings& warnings);
int report_command(Arguments arguments, Warnings& warnings);
int script_command(Arguments arguments, Warnings& warnings);

}  // namespace branchline::cli
