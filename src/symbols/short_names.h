#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace branchline::symbols {

// Long C++ and Rust names, each cut down to what tells it from the others: "vector<…>::push_back".
// Equal names stay equal, distinct ones stay distinct, and their order makes no difference.
std::vector<std::string> short_names(std::span<const std::string_view> names);

}  // namespace branchline::symbols
