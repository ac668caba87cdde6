#pragma once

#include "query/layout/graph.h"

// The layout of a function's basic blocks, after Newell and Pupyrev, "Improved Basic Block
// Reordering". An order scores for each branch that falls through, and a little for each that is
// short.
namespace branchline::query::layout {

double ext_tsp_score(const Graph& blocks, const Order& order);

// Node 0 is the entry, and stays first. The nodes keep their order unless a better one is found.
Order ext_tsp_order(const Graph& blocks);

}  // namespace branchline::query::layout
