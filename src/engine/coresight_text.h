#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace branchline::engine {

// The words of CoreSight's AUXTRACE_INFO record, as `script -D` prints them.
void append_coresight_info(std::string& out, std::span<const uint64_t> words, bool swapped);

}  // namespace branchline::engine
