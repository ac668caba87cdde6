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

  // For each edge that the graph has by now.
  uint32_t* edge_hits();
  // For a token of a sprint's log that ended in a TIP or popped the stack.
  void add_jump(const Spot* logged) {
    const NodeId target = static_cast<NodeId>(logged[1]) & ~NodeId{token::kZerosMask};
    const uint64_t key = uint64_t{target} << 32 | static_cast<EdgeId>(logged[0]);
    Jump* jump = &jumps_[hash(key) >> shift_];
    if (jump->key != key) [[unlikely]]
      jump = &move_to_front(key);
    ++jump->hits;
  }
  // Starts again at zero.
  void move_to(GrowingArray<trace::Hits>& hits);

 private:
  struct Jump {
    uint64_t key = 0;  // the edge and its target; 0 in a free slot
    uint32_t way = 0;
    uint32_t hits = 0;
  };

  static constexpr size_t kGroup = 16;  // of edges
  static constexpr int kFirstBits = 10;

  static size_t hash(uint64_t key) { return key * 0x9e3779b97f4a7c15; }
  Jump& slot_for(uint64_t key);
  Jump& move_to_front(uint64_t key);

  Graph& graph_;
  ReservedArray<uint32_t> edge_hits_;
  std::pmr::vector<Jump> jumps_{size_t{1} << kFirstBits, huge_pages()};
  int shift_ = 64 - kFirstBits;
  size_t jump_count_ = 0;
  bool has_hits_ = false;
};

}  // namespace branchline::decode::pt
