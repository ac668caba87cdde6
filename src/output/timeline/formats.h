#pragma once

#include <string>

#include "output/timeline/slices.h"
#include "output/wording.h"

namespace branchline::output::timeline {

// About how large a slice is in either format.
constexpr size_t kSliceBytes = 48;

std::string to_perfetto(const Slices& slices, Clock clock);
std::string to_speedscope(const Slices& slices, Clock clock);

}  // namespace branchline::output::timeline
