#pragma once

#include <cstdint>
#include <string_view>

namespace branchline::cli {

// "2.5ms" in nanoseconds. Throws UsageError.
uint64_t parse_duration(std::string_view text);

}  // namespace branchline::cli
