#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/growing_array.h"
#include "base/reserved_array.h"
#include "decode/pt/graph.h"

namespace branchline::decode::pt {

// How often each way of a graph was taken in the current chunk.
class WayCounts {
 public:
  explicit WayCounts(Graph& graph) : graph_(graph), edge_hits_(Graph::kMostEdges) {}

  // The last of `spots` only tells where the one before it led.
  void add(std::span<const Spot> spots);
  // Starts again at zero.
  void move_to(GrowingArray<trace::Hits>& hits);

 private:
  struct Jump {
    uint64_t key = 0;  // the edge and its target; 0 in a free slot
    uint32_t way = 0;
    uint32_t hits = 0;
  };

  static size_t hash(uint64_t key) { return key * 0x9e3779b97f4a7c15 >> 40; }
  Jump& slot_for(uint64_t key);
  Jump& insert(uint64_t key);

  Graph& graph_;
  ReservedArray<uint32_t> edge_hits_;
  std::pmr::vector<Jump> jumps_{size_t{1} << 10, huge_pages()};
  size_t jump_count_ = 0;
  bool has_hits_ = false;
};

}  // namespace branchline::decode::pt
