#pragma once

#include <cstdint>
#include <vector>

namespace branchline::query::layout {

// Pieces of code that are to be put in order, and how often control passed between them.
struct Graph {
  struct Node {
    uint64_t size;  // in bytes
    double heat;    // the bytes that ran, each as often as it did
  };
  struct Edge {
    // What becomes of the branch if its target is put right behind it.
    enum class IfAdjacent : uint8_t { kStaysTaken, kFallsThrough, kVanishes };

    uint32_t from;
    uint32_t to;
    uint64_t count;
    IfAdjacent if_adjacent = IfAdjacent::kStaysTaken;
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;
};

// Each node's index, once.
using Order = std::vector<uint32_t>;

}  // namespace branchline::query::layout
