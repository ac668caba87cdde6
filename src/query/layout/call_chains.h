#pragma once

#include "query/layout/graph.h"

namespace branchline::query::layout {

// An order of functions by call-chain clustering, after Ottoni and Maher, "Optimizing Function
// Placement for Large-Scale Data-Center Applications". A function goes behind the one that calls it
// most, and the clusters that result go from hot to cold. Several edges may join the same nodes.
Order call_chain_order(const Graph& functions);

}  // namespace branchline::query::layout
