#pragma once

#include <cstddef>

namespace branchline::perfdata {

// Readers refuse a recording with more, so the writer makes none.
constexpr size_t kMostRings = 1 << 16;  // each has decoded trace in memory

}  // namespace branchline::perfdata
