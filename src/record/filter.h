#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "record/pmu.h"

// From the names of functions to the numbers that the kernel takes.
namespace branchline::record {

// Turns perf's "filter|start|stop|tracestop START [/ SIZE] [@FILE], ..." into the kernel's form.
// START and SIZE may be symbols. Throws UsageError or Error.
std::string resolve_filters(std::string_view text, const Pmu& pmu);

// Where a function lies in a process, in any of the files that it has mapped.
std::optional<uint64_t> find_function(int32_t process, const std::string& name);

}  // namespace branchline::record
