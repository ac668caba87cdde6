#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The values of options, for the commands and the library alike. Each throws UsageError.
namespace branchline {

uint64_t number(std::string_view text, uint64_t least, uint64_t most);

// A number of bytes with B, K, M or G after it, or else of `unit`s. It is at least 1.
uint64_t byte_count(std::string_view text, uint64_t unit = 1);

unsigned job_count(std::string_view text);

// "0-3,8" as numbers in rising order.
std::vector<int32_t> number_list(std::string_view text, int32_t highest = 65535);

// These add a list with commas to what earlier uses of the option gave.
void add_names(std::vector<std::string>& names, std::string_view list);
void add_ids(std::vector<int32_t>& ids, std::string_view list, int32_t least = 0);

}  // namespace branchline
