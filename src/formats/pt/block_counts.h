#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "base/growing_array.h"
#include "base/prefetch.h"
#include "base/zeroed_array.h"
#include "formats/pt/graph.h"
#include "trace/step_writer.h"

namespace branchline::formats::pt {

// How often each edge of a graph was taken since the thread last changed. That may be often, so it
// lists the edges that it has to go over.
class BlockCounts {
 public:
  explicit BlockCounts(const Graph& graph) : graph_(graph), hits_(Graph::kMostEdges) {}

  uint32_t* hits() { return hits_.data(); }

  // Each edge that has hits, once.
  GrowingArray<GraphRef> taken;

  void add(GraphRef edge) {
    if (hits()[static_cast<EdgeId>(edge)]++ == 0) taken.add(edge);
  }

  // Starts again at zero.
  void move_to(trace::StepWriter& out) {
    constexpr size_t kAhead = 8;  // nodes and blocks are far from the cache
    const std::span<const GraphRef> edges = taken.items();
    for (size_t i = 0; i < edges.size(); ++i) {
      if (i + 2 * kAhead < edges.size()) {
        prefetch(&graph_.node_of(edges[i + 2 * kAhead]));
        prefetch(graph_.node_of(edges[i + kAhead]).block);
      }
      const GraphRef edge = edges[i];
      const uint32_t runs = std::exchange(hits_[static_cast<EdgeId>(edge)], 0);
      const uint64_t bias = graph_.place_of(edge).bias;
      graph_.walk(edge, [&](trace::Block& block, bool /*taken*/, bool /*decides*/) {
        out.tally({&block, bias}, runs);
      });
    }
    taken.clear();
  }

 private:
  const Graph& graph_;
  ZeroedArray<uint32_t> hits_;
};

}  // namespace branchline::formats::pt
