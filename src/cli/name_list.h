#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace branchline::cli {

// Adds the names of a list. As in perf, file://PATH stands for the lines of that file. A comma
// within brackets, as in pair<int, int>, belongs to its name. Throws UsageError.
void add_listed_names(std::vector<std::string>& names, std::string_view list);

}  // namespace branchline::cli
