#pragma once

#include <optional>
#include <string>

namespace branchline {

// Where a chain of symbolic links ends, whether or not a file is there. Nothing if it passes
// through a descriptor, whose file may have another name or none.
std::optional<std::string> follow_links(const std::string& name);

// Whether both paths lead to one file that exists.
bool is_same_file(const std::string& one, const std::string& other);

}  // namespace branchline
