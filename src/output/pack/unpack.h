#pragma once

#include <string>
#include <vector>

#include "archive/archive.h"

namespace branchline::output::pack {

// A line for each member.
std::string list(const archive::Archive& archive);

// Writes every member under a folder that is new or empty, where `--symfs` finds those that have a
// build ID. The paths are of our own making: no name in the archive becomes part of one. Returns a
// line for each member that says where it went. One that fails is added to `problems`, and the rest
// are still written.
std::string unpack(const archive::Archive& archive, const std::string& folder,
                   std::vector<std::string>& problems);

}  // namespace branchline::output::pack
