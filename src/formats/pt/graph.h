#pragma once

// The code as a state machine that takes tokens. A node is a place between two tokens, and has an
// edge for each count of zeros; an edge stands for all the blocks up to the token's last branch.
//
// Following it is bound by the latency of memory, so what the loop reads is small and lies in the
// order in which it first ran: 32 bytes for a node, where its blocks would take some 300.

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/published.h"
#include "base/zeroed_array.h"
#include "formats/pt/tokens.h"
#include "trace/block.h"
#include "trace/path_table.h"

namespace branchline::formats::pt {

// A node is known by its first edge, so adding a token's zeros gives an edge. 0 is none.
using NodeId = uint32_t;
using EdgeId = uint32_t;
// A node or an edge, with the number of its mapping's bias in the upper half. 0 is none.
using GraphRef = uint64_t;

// What a sprint adds up: the ranges and branches between taken branches, or the runs of blocks.
enum class Counting : uint8_t { kNone, kBranchRanges, kBlocks };

class alignas(8) Edge {
 public:
  Edge() = default;
  static Edge onward(NodeId next, NodeId pushed) { return {token::kOnward, next, pushed}; }
  // `skip` is added to the node of the target.
  static Edge to_target(uint8_t endings, unsigned zeros, NodeId skip, NodeId pushed) {
    return {endings, zeros << 8 | skip, pushed};
  }
  // The same branch, for a token that has more zeros than come before it.
  Edge deferred() const { return {token::kDeferred, next_, pushed()}; }
  // A return, compressed or not. Where branch ranges are counted, `source` names it.
  static Edge popping(NodeId source) {
    return {token::kPop | token::kTip | token::kPause, source, 0};
  }

  bool is_made() const { return rest_ != 0; }
  // Which of the token's possible endings this has; 0 if it does not take the token.
  unsigned ending_for(unsigned token) const { return rest_ & token; }
  bool pops() const { return ending_for(token::kPop) != 0; }
  bool is_indirect() const { return ending_for(token::kOnward) == 0; }

  NodeId next() const { return next_; }
  NodeId skip() const { return next_ & 0xff; }
  unsigned zeros() const { return next_ >> 8; }  // before a branch whose TIP may be deferred
  NodeId source() const { return next_; }
  NodeId pushed() const { return rest_ >> 8; }  // 0 for none

 private:
  Edge(uint8_t ending, NodeId next, NodeId pushed) : next_(next), rest_(pushed << 8 | ending) {}

  uint32_t next_ = 0;
  uint32_t rest_ = 0;
};

// Workers share it, and each adds to it through a GraphBuilder. Nodes never move or change, and an
// edge is written once.
class Graph final : public trace::NumberedTrailTable, public trace::PathTable {
 public:
  static constexpr unsigned kEdgesInNode = 4;
  static constexpr size_t kMostEdges = kMostPaths;
  static constexpr GraphRef kBiasMask = ~GraphRef{0} << 32;

  enum class Arrival : uint8_t {
    kPlain,
    kReturn,
    // A TIP's target is two nodes in a row, since only the edge knows whether it returns.
    kTip,
    // Stands in for another node, and takes only the tokens that leave a filter's range.
    kLeaving,
    // Has no edges, and only names a return as the source of jumps.
    kNever,
  };

  struct Node {
    trace::Block* block;
    // An edge pushes one node at most. After two calls, that node returns to the inner one and has
    // the outer one here, still to be pushed.
    NodeId caller;
    Arrival arrival;
    // The next two are kept only where branch ranges are counted.
    bool after_return;
    const trace::Block* branch_range_start;
    NodeId sibling;  // the next in its list
  };

  // No edge has a higher number.
  size_t edge_count() const { return edges_taken_; }
  const Published<Edge>* edges() const { return edges_.data(); }
  unsigned instructions(GraphRef edge) const { return instructions_[static_cast<EdgeId>(edge)]; }
  const Node& node_of(GraphRef ref) const {
    return nodes_[static_cast<EdgeId>(ref) / kEdgesInNode];
  }
  trace::LoadedBlock place_of(GraphRef ref) const {
    return {node_of(ref).block, biases_[ref >> 32]};
  }

  // Calls visit(block, whether it branched, whether the token said so) for each block of an edge.
  template <typename Visit>
  void walk(EdgeId edge, Visit visit) const {
    unsigned zeros = edge % kEdgesInNode;
    unsigned left = instructions_[edge];
    for (trace::Block* block = node_of(edge).block;;) {
      left -= block->count;
      const bool decides = !block->is_direct() || left == 0;
      const bool taken = !decides || zeros-- == 0;
      visit(*block, taken, decides);
      if (left == 0) return;
      block = block->next[taken ? 1 : 0];
    }
  }

  // Paths are edges, and the jumps that end indirect edges. A jump goes to a node, from an edge
  // that takes a TIP or from the node of a return, which all edges that pop there share.
  static uint32_t path_of_edge(EdgeId edge) { return 2 * edge; }
  uint32_t add_jump(EdgeId source, NodeId target);

  void unfold(std::span<const uint64_t> paths, uint64_t time,
              std::vector<trace::Step>& steps) const override;
  std::span<const uint64_t> tail(std::span<const uint64_t> paths, size_t count) const override;
  const uint64_t* biases() const override { return biases_.data(); }
  uint64_t start_of(uint64_t word) const override { return place_of(word).address(); }
  void spell_out(size_t first, std::span<const uint64_t> totals,
                 trace::BranchRangeSink& sink) const override;

 private:
  friend class GraphBuilder;

  static constexpr size_t kMostBiases = size_t{1} << 18;
  static constexpr size_t kEdgesAtOnce = 256 * kEdgesInNode;
  static constexpr int kCallerListBits = 16;
  static constexpr size_t kBlockLists = size_t{1} << 20;

  static uint32_t path_of_jump(size_t number) { return 2 * number + 1; }

  // The first of kEdgesAtOnce for one worker to use. 0 if there are none left.
  EdgeId take_edges();
  // Nothing if there is no room for another.
  std::optional<uint32_t> number_of_bias(uint64_t bias);
  Published<NodeId>& list_for(const Node& node);

  void spell_out_edge(EdgeId id, uint64_t count, trace::BranchRangeSink& sink) const;
  void spell_out_jump(size_t number, uint64_t count, trace::BranchRangeSink& sink) const;

  ZeroedArray<Published<Edge>> edges_{kMostEdges};
  ZeroedArray<Published<uint16_t>> instructions_{kMostEdges};  // of each edge
  ZeroedArray<Node> nodes_{kMostEdges / kEdgesInNode};
  ZeroedArray<Published<NodeId>> lists_{(size_t{1} << kCallerListBits) + kBlockLists};
  ZeroedArray<uint64_t> biases_{kMostBiases};

  alignas(64) std::mutex mutex_;                  // for changing the rest
  Published<EdgeId> edges_taken_ = kEdgesAtOnce;  // the first are left out, since 0 is none
  std::unordered_map<uint64_t, uint32_t> bias_numbers_{{0, 0}};
  std::vector<std::pair<EdgeId, NodeId>> jumps_;
};

}  // namespace branchline::formats::pt
