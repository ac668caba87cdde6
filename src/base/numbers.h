#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace branchline {

// A number within bounds, or a UsageError.
uint64_t number(std::string_view text, uint64_t least, uint64_t most);

// "0-3,8" as numbers in rising order, or a UsageError.
std::vector<uint32_t> number_list(std::string_view text, uint32_t highest = 65535);

}  // namespace branchline
