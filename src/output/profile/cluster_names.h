#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "output/profile/target.h"

namespace branchline::output::profile {

// How a cluster file says which function it means.
struct ClusterName {
  // Clang knows the function by one of them. None if it cannot be told from another.
  std::vector<std::string_view> aliases;
  // The source file of its unit, if another function has one of those names.
  std::string_view unit;
};

// For the functions that start at these offsets.
std::vector<ClusterName> cluster_names(const Target& target, std::span<const uint64_t> entries,
                                       bool may_name_units);

}  // namespace branchline::output::profile
