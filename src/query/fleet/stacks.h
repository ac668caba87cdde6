#pragma once

#include <cstdint>

#include "query/fleet/summed_tree.h"
#include "query/stack_tree.h"

namespace branchline::query::fleet {

using Stacks = SummedTree<uint64_t>;

// One recording's, in the form that can be added up.
Stacks stacks_of(const StackTree& weights, BuildKeys& keys);

// The way back, for a flame graph. The stacks must outlive it.
struct NamedStacks {
  NamedStacks(const Stacks& stacks, Weight weight, bool reverses);

  NamedFunctions functions;
  StackTree weights;
};

}  // namespace branchline::query::fleet
