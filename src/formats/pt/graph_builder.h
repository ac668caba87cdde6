#pragma once

#include <cstdint>
#include <unordered_map>

#include "formats/pt/graph.h"
#include "trace/block_cache.h"

namespace branchline::formats::pt {

// Adds what one worker meets to the shared graph. Workers that make the same node or edge at once
// get the same result.
class GraphBuilder {
 public:
  using Arrival = Graph::Arrival;

  GraphBuilder(Graph& graph, const Config& config, trace::BlockCache& blocks, Counting counting)
      : graph_(graph),
        config_(config),
        blocks_(blocks),
        tells_branch_ranges_(counting == Counting::kBranchRanges) {}

  // Then the hot loop goes on without the graph.
  bool is_full() const { return is_full_; }

  // 0 if nothing is mapped there.
  GraphRef enter(trace::LoadedBlock place, Arrival arrival, const trace::BlockCache::View& view);
  // The edge from a node for a token, made if need be. 0 if the hot loop has to take the token.
  EdgeId edge_for(GraphRef from, uint8_t token, const trace::BlockCache::View& view);

 private:
  using Node = Graph::Node;

  bool make_room();
  NodeId find_node(Node wanted);
  NodeId node_after_call(const trace::Block& call, NodeId caller);
  bool build(EdgeId id, uint8_t token, uint64_t bias, const trace::BlockCache::View& view);
  bool finish_edge(EdgeId id, uint8_t token, unsigned instructions, trace::Block& last, Node state);

  Graph& graph_;
  const Config& config_;
  trace::BlockCache& blocks_;
  bool tells_branch_ranges_;
  bool is_full_ = false;
  // Its nodes lie together, in the order that it met them.
  NodeId next_node_ = 0;
  NodeId end_of_nodes_ = 0;
  NodeId more_nodes_ = 0;                                // where they go on after that
  std::unordered_map<uint64_t, uint32_t> bias_numbers_;  // saves taking the lock
  uint32_t last_bias_number_ = 0;
};

}  // namespace branchline::formats::pt
