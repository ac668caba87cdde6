#pragma once

// Views of StackWeights that stay small however many stacks there are.

#include <cstdint>
#include <vector>

#include "query/stack_weights.h"

namespace branchline::query {

struct Box {
  uint32_t depth;  // from 1
  const calls::Function* function;
  uint64_t weight;
};

// The boxes of a flame graph that weigh at least `least`, down to a depth: parents first, and
// siblings by name. If `reversed`, each stack is read from its innermost frame.
std::vector<Box> boxes_of(const StackWeights& weights, bool reversed, uint64_t least,
                          uint32_t deepest);

struct FunctionWeight {
  const calls::Function* function;
  uint64_t self = 0;
  uint64_t total = 0;  // with its callees; recursion counts once
};

// Those with any weight, in no fixed order.
std::vector<FunctionWeight> function_weights(const StackWeights& weights);

// Each total is the weight of the stacks that have that call.
struct Relatives {
  std::vector<FunctionWeight> callers;
  std::vector<FunctionWeight> callees;
};
Relatives relatives_of(const StackWeights& weights, const calls::Function& function);

}  // namespace branchline::query
