#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "query/code/loops.h"

namespace branchline::query::code {

// What depends on the order in which each thread ran the code.
struct Patterns {
  struct Branch {
    uint64_t changes = 0;  // of its outcome, from one run to the next
    uint64_t target_changes = 0;
    uint64_t misses = 0;  // of the Predictor
  };
  // How often a loop was seen from entry to exit, by how often its header then ran.
  using Trips = std::map<uint64_t, uint64_t>;

  std::vector<Branch> branches;  // by Instruction::number
  std::vector<Trips> trips;      // by loop
};

// A second pass over the trace. The filter is that which `counts` was made with.
Patterns follow_patterns(Session& session, const Filter& filter, Counts& counts,
                         std::span<const Loop> loops);

}  // namespace branchline::query::code
