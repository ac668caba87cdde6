#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace branchline::formats::coresight {

// The words of CoreSight's AUXTRACE_INFO record, as `script -D` prints them.
void append_description(std::string& out, std::span<const uint64_t> words, bool swapped);

}  // namespace branchline::formats::coresight
