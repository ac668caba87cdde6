#pragma once

// The code as a state machine that takes tokens. A node is a place between two tokens, and has an
// edge for each count of zeros; an edge stands for all the blocks up to the token's last branch.
//
// Following it is bound by the latency of memory, so what the loop reads is small and lies in the
// order in which it first ran: 32 bytes for a node, where its blocks would take some 300.

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/reserved_array.h"
#include "code/block_cache.h"
#include "decode/pt/tokens.h"
#include "trace/atlas.h"

namespace branchline::decode::pt {

// A node is known by its first edge, so adding a token's zeros gives an edge. 0 is none.
using NodeId = uint32_t;
using EdgeId = uint32_t;
// A node or an edge, with the number of its mapping's bias in the upper half. 0 is none.
using Spot = uint64_t;

// One load gives the loop all of it. Nodes are given by their distance from the edge, so adding one
// to a spot keeps the bias.
class Edge {
 public:
  enum class Stack : int8_t { kPops = -1, kStays = 0, kPushes = 1 };

  Edge() = default;
  Edge(uint8_t token, int64_t next, Stack stack, int64_t pushed)
      : bits_(next << 40 | (pushed & 0xffffff) << 16 | static_cast<uint8_t>(stack) << 8 | token) {}

  uint8_t token() const { return bits_; }  // 0 if the edge has not been made
  // After a TIP, the distance is from the target's node.
  ptrdiff_t next() const { return bits_ >> 40; }
  ptrdiff_t pushed() const { return bits_ << 24 >> 40; }
  ptrdiff_t depth_change() const { return static_cast<int8_t>(bits_ >> 8); }
  bool pops() const { return (bits_ & 0x8000) != 0; }
  bool is_indirect() const { return pops() || (token() & token::kTip) != 0; }

 private:
  int64_t bits_ = 0;
};

// Each worker has its own. Nodes never move, so other threads may unfold the ways that it wrote.
class Graph final : public trace::TrailAtlas, public trace::LegAtlas {
 public:
  static constexpr unsigned kEdgesInNode = 4;
  static constexpr size_t kMostEdges = size_t{1} << 21;
  static constexpr Spot kBiasMask = ~Spot{0} << 32;

  enum class Arrival : uint8_t {
    kPlain,
    kReturn,
    // A TIP's target is two nodes in a row, since only the edge knows whether it returns.
    kTip,
    // Takes only tokens that end in a TIP, for a return that is mostly compressed.
    kStandIn,
  };

  struct Node {
    code::Block* block;
    // An edge pushes one node at most. After two calls, that node returns to the inner one and has
    // the outer one here, still to be pushed.
    NodeId caller;
    Arrival arrival;
    // The next two are kept only where legs are counted.
    bool after_return;
    const code::Block* leg_start;
    NodeId sibling;  // the next of the same block
  };

  Graph(code::BlockCache& blocks, bool return_compression, bool tells_legs);

  // Then it has to be left alone, and the hot loop goes on without it.
  bool is_full() const;

  size_t edge_count() const { return edges_.size(); }
  const Edge* edges() const { return edges_.data(); }
  const uint16_t* instructions() const { return instructions_.data(); }
  const Node& node_of(Spot spot) const { return nodes_[static_cast<EdgeId>(spot) / kEdgesInNode]; }
  code::Place place_of(Spot spot) const { return {node_of(spot).block, biases_[spot >> 32]}; }

  // 0 if nothing is mapped there.
  Spot enter(code::Place place, Arrival arrival, const code::BlockCache::View& view);
  // The edge from `node` for a token, made if need be. It is another node's for a return that was
  // not compressed. 0 if the hot loop has to take the token.
  EdgeId edge_for(NodeId node, uint8_t token, const code::BlockCache::View& view);

  // Calls visit(block, whether it branched, whether the token said so) for each block of an edge.
  template <typename Visit>
  void walk(EdgeId edge, Visit visit) const {
    const unsigned zeros = edge % kEdgesInNode;
    unsigned decided = 0;
    for (code::Block* block = node_of(edge).block;;) {
      const bool decides = !block->is_direct();
      const bool taken = !decides || decided == zeros;
      visit(*block, taken, decides);
      decided += decides ? 1 : 0;
      if (decides && (taken || decided == token::kOnlyZeros)) return;
      block = block->next[taken ? 1 : 0];
    }
  }

  // Ways are edges, and the jumps from indirect edges to the nodes that they led to.
  static uint32_t way_of_edge(EdgeId edge) { return 2 * edge; }
  uint32_t add_jump(EdgeId edge, NodeId target);

  void unfold(std::span<const uint64_t> ways, uint64_t time,
              std::vector<trace::Step>& steps) const override;
  std::span<const uint64_t> tail(std::span<const uint64_t> ways, size_t count) const override;
  void for_each_leg(uint32_t way,
                    const std::function<void(const trace::Leg&)>& visit) const override;

 private:
  NodeId find_node(Node wanted);
  NodeId add_node(const Node& node);
  NodeId node_after_call(const code::Block& call, NodeId caller);
  bool build(EdgeId id, uint8_t token, const code::BlockCache::View& view);
  bool finish_edge(EdgeId id, uint8_t token, const code::Block& last, Node state);
  void prefetch_after(uint32_t way) const;

  code::BlockCache& blocks_;
  bool return_compression_;
  bool tells_legs_;
  ReservedArray<Edge> edges_;
  ReservedArray<uint16_t> instructions_;  // of each edge
  ReservedArray<Node> nodes_;
  ReservedArray<uint64_t> biases_;
  std::unordered_map<uint64_t, uint32_t> bias_numbers_;
  std::vector<std::pair<EdgeId, NodeId>> jumps_;
};

}  // namespace branchline::decode::pt
