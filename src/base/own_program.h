#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace branchline {

// An absolute path that runs this program.
std::string own_program();

// A file or folder that comes with the program: beside it in a build folder, and in lib/branchline
// once it is installed.
std::optional<std::string> find_own_file(std::string_view name);

}  // namespace branchline
