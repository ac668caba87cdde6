#pragma once

#include <optional>
#include <string>

namespace branchline {

// The CPU time that this process's control groups allow, in whole cores, rounded up. Nothing if
// there is no limit. `root` stands in front of every path.
std::optional<unsigned> cpu_quota(const std::string& root = "");

}  // namespace branchline
