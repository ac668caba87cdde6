#pragma once

#include <cstdint>

#include "history/history.h"
#include "perfdata/sample.h"

namespace branchline::analysis {

// What commands consume: a recorded sample, or one synthesized from trace.
struct Sample : perfdata::Sample {
  const history::Thread* thread = nullptr;  // never null for a consumer
  // How many identical samples this one stands for. Above 1 only if the consumer allowed it.
  uint64_t repeats = 1;
};

}  // namespace branchline::analysis
