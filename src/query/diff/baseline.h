#pragma once

#include <cstdint>
#include <vector>

#include "query/stack_weights.h"

namespace branchline::query::diff {

// The weights of an earlier recording, laid over the stacks of a later one.
struct Baseline {
  Baseline(const StackWeights& before, const StackWeights& after);

  const StackWeights& before;
  // By node of the later one. The totals include callees that it no longer has.
  std::vector<uint64_t> own;
  std::vector<uint64_t> totals;
  std::vector<bool> is_gone;  // by node of the earlier one
};

}  // namespace branchline::query::diff
