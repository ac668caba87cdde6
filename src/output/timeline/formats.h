#pragma once

#include <string>

#include "output/wording.h"
#include "query/slices.h"

namespace branchline::output::timeline {

using query::Slices;

// About how large a slice is in either format.
constexpr size_t kSliceBytes = 48;

std::string to_perfetto(const Slices& slices, Clock clock);
std::string to_speedscope(const Slices& slices, Clock clock);

}  // namespace branchline::output::timeline
