#pragma once

#include <cstdint>
#include <utility>

#include "base/growing_array.h"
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
    for (const GraphRef edge : taken.items()) {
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
