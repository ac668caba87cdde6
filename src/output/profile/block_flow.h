#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "output/profile/counts.h"
#include "output/profile/target.h"
#include "query/layout/graph.h"
#include "symbols/block_map.h"

namespace branchline::output::profile {

// The index of the block that has the instruction at an offset.
std::optional<uint32_t> block_at(const symbols::BlockMap& map, uint64_t offset);

// How control went between the compiler's basic blocks, which go by their index in the map.
struct BlockFlow {
  BlockFlow(const symbols::BlockMap& map, const Counts& ran, const Edges& ranges,
            const Target& target);

  // 0 only for a block that was not seen to run.
  std::vector<uint64_t> counts;
  // Within functions; calls and exceptions are no edges.
  std::vector<query::layout::Graph::Edge> edges;
};

}  // namespace branchline::output::profile
