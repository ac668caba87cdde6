#pragma once

#include <string>

#include "base/warnings.h"

namespace branchline::perf_compat {

// What perf buildid-list prints for a recording or an ELF file. `only_hit` leaves out the files
// that no sample fell in.
std::string list_build_ids(const std::string& path, bool only_hit, Warnings& warnings);

// The ID of the running kernel, as a line. Throws Error if it has none.
std::string kernel_build_id();

}  // namespace branchline::perf_compat
