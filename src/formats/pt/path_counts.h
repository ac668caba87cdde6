#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/growing_array.h"
#include "base/zeroed_array.h"
#include "formats/pt/graph.h"

namespace branchline::formats::pt {

// How often each path of a graph was taken in the current chunk.
class PathCounts {
 public:
  explicit PathCounts(Graph& graph) : graph_(graph), edge_hits_(Graph::kMostEdges) {}

  uint32_t* edge_hits();
  // It calls nothing, so the loop around it keeps its registers. settle() must follow each run.
  void add_jump(EdgeId source, NodeId target) {
    const uint64_t key = uint64_t{target} << 32 | source;
    Jump& jump = jumps_[hash(key) >> shift_];
    if (jump.key == key) [[likely]] {
      ++jump.hits;
    } else {
      unsettled_[unsettled_count_++] = key;
    }
  }
  // Counts the jumps that were not in the slot where a search starts.
  void settle();
  // Starts again at zero.
  void move_to(GrowingArray<trace::Hits>& hits);

 private:
  struct Jump {
    uint64_t key = 0;  // the source and the target; 0 in a free slot
    uint32_t path = 0;
    uint32_t hits = 0;
  };

  static constexpr size_t kGroup = 16;  // of edges
  static constexpr int kFirstBits = 10;

  static size_t hash(uint64_t key) { return key * 0x9e3779b97f4a7c15; }
  Jump& slot_for(uint64_t key);
  Jump& move_to_front(uint64_t key);

  Graph& graph_;
  ZeroedArray<uint32_t> edge_hits_;
  std::pmr::vector<Jump> jumps_{size_t{1} << kFirstBits, huge_pages()};
  size_t shift_ = 64 - kFirstBits;
  size_t jump_count_ = 0;
  std::array<uint64_t, Tokens::kRoom> unsettled_;
  size_t unsettled_count_ = 0;
  bool has_hits_ = false;
};

}  // namespace branchline::formats::pt
