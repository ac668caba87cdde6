#include "formats/pt/graph_builder.h"

#include <utility>

#include "formats/pt/filters.h"

namespace branchline::formats::pt {
namespace {

using isa::Exit;
using trace::Block;
using trace::LoadedBlock;

constexpr unsigned kEdgesInNode = Graph::kEdgesInNode;
// Recursion could otherwise make a new node for each level.
constexpr int kMostCallers = 16;

}  // namespace

// For all that one call of enter() or edge_for() can add.
bool GraphBuilder::make_room() {
  static_assert(4 * (Block::kMaxPlainRun + 2) * kEdgesInNode < Graph::kEdgesAtOnce);
  if (more_nodes_ == 0 && !is_full_) {
    more_nodes_ = graph_.take_edges();
    is_full_ = more_nodes_ == 0;
  }
  return !is_full_;
}

NodeId GraphBuilder::find_node(Node wanted) {
  if (!tells_branch_ranges_) {
    wanted.after_return = false;
    wanted.branch_range_start = nullptr;
    if (wanted.arrival != Arrival::kLeaving) wanted.arrival = Arrival::kPlain;
  }
  const bool is_pair = wanted.arrival == Arrival::kTip;
  const NodeId size = (is_pair ? 2 : 1) * kEdgesInNode;
  Published<NodeId>& list = graph_.list_for(wanted);
  for (NodeId first = list;;) {
    for (NodeId id = first; id != 0; id = graph_.node_of(id).sibling) {
      const Node& node = graph_.node_of(id);
      if (node.block == wanted.block && node.caller == wanted.caller &&
          node.arrival == wanted.arrival && node.after_return == wanted.after_return &&
          node.branch_range_start == wanted.branch_range_start) {
        return id;
      }
    }
    if (next_node_ + size > end_of_nodes_) {
      next_node_ = std::exchange(more_nodes_, 0);
      end_of_nodes_ = next_node_ + Graph::kEdgesAtOnce;
    }
    wanted.sibling = first;
    Node* const added = &graph_.nodes_[next_node_ / kEdgesInNode];
    added[0] = wanted;
    if (is_pair) {
      added[1] = wanted;
      added[1].after_return = true;
    }
    if (list.replace(first, next_node_)) return std::exchange(next_node_, next_node_ + size);
  }
}

GraphRef GraphBuilder::enter(LoadedBlock place, Arrival arrival,
                             const trace::BlockCache::View& view) {
  const symbols::Image* unreadable = nullptr;
  if (!make_room() ||
      (place.block->exit == Exit::kElsewhere && !blocks_.prepare(place, view, unreadable))) {
    return 0;
  }
  if (graph_.biases_[last_bias_number_] != place.bias) {
    auto known = bias_numbers_.find(place.bias);
    if (known == bias_numbers_.end()) {
      const std::optional<uint32_t> number = graph_.number_of_bias(place.bias);
      is_full_ = !number;
      if (!number) return 0;
      known = bias_numbers_.emplace(place.bias, *number).first;
    }
    last_bias_number_ = known->second;
  }
  const bool returned = arrival == Arrival::kReturn;
  return GraphRef{last_bias_number_} << 32 |
         find_node({place.block, 0, returned ? Arrival::kPlain : arrival, returned, place.block});
}

EdgeId GraphBuilder::edge_for(GraphRef from, uint8_t token, const trace::BlockCache::View& view) {
  auto node = static_cast<NodeId>(from);
  if ((token & token::kLeave) != 0) {
    if (!make_room()) return 0;
    Node stand_in = graph_.node_of(node);
    stand_in.arrival = Arrival::kLeaving;
    node = find_node(stand_in);
  }
  const EdgeId id = node + (token & token::kZerosMask);
  const Published<Edge>& edge = graph_.edges_[id];
  if (!Edge(edge).is_made() &&
      !(make_room() && build(id, token, graph_.place_of(from).bias, view))) {
    return 0;
  }
  const unsigned fitting = (token & token::kLeave) != 0 ? token::kPause : token;
  return Edge(edge).ending_for(fitting) != 0 ? id : 0;
}

// 0 if there can be none.
NodeId GraphBuilder::node_after_call(const Block& call, NodeId caller) {
  int callers = 0;
  for (NodeId id = caller; id != 0; id = graph_.node_of(id).caller) ++callers;
  Block* const next = call.next[0];
  if (next->exit == Exit::kElsewhere || callers == kMostCallers) return 0;
  return find_node({next, caller, Arrival::kPlain, true, next});
}

// Refuses whatever the hot loop would leave to the general code, and what leaves the mapping.
bool GraphBuilder::build(EdgeId id, uint8_t token, uint64_t bias,
                         const trace::BlockCache::View& view) {
  Node state = graph_.node_of(id);
  const unsigned zeros = token & token::kZerosMask;
  unsigned decided = 0;
  unsigned instructions = 0;
  for (;;) {
    LoadedBlock place{state.block, 0};
    Block& block = *state.block;
    const symbols::Image* unreadable = nullptr;
    if (block.exit == Exit::kElsewhere ||
        (block.plain_exit == Exit::kUndecoded && !blocks_.prepare(place, view, unreadable))) {
      return false;
    }
    const Exit exit = block.plain_exit;
    instructions += block.count;
    if (exit == Exit::kUndecoded || instructions > token::kMostInstructions) return false;
    if (config_.return_compression && (exit == Exit::kCall || exit == Exit::kIndirectCall)) {
      state.caller = node_after_call(block, state.caller);
      if (state.caller == 0) return false;
    }
    if (block.is_direct()) {
      if ((token & token::kLeave) != 0 && decided == zeros) {
        if (block.next[1]->exit == Exit::kElsewhere) return false;
        if (is_filtered_out(config_.filters, view, bias + block.next[1]->offset)) {
          return finish_edge(id, token, instructions, block, state);
        }
      }
      state.branch_range_start = state.block = block.next[1];
      state.after_return = false;
      continue;
    }
    if (decided != zeros && exit != Exit::kConditional) {
      if ((token & token::kLeave) != 0) return false;
      const EdgeId shorter = id - zeros + decided;
      if (!Edge(graph_.edges_[shorter]).is_made()) {
        finish_edge(shorter, token::kBit | decided, instructions, block, state);
      }
      const Edge edge = graph_.edges_[shorter];
      if (edge.ending_for(token::kDeferred) == 0) return false;
      graph_.edges_[id] = edge.deferred();
      return true;
    }
    ++decided;
    if (decided > zeros || decided == token::kOnlyZeros) {
      return finish_edge(id, token, instructions, block, state);
    }
    state.block = block.next[0];
  }
}

bool GraphBuilder::finish_edge(EdgeId id, uint8_t token, unsigned instructions, Block& last,
                               Node state) {
  constexpr uint8_t kByTarget = token::kTip | token::kPause;
  const bool by_bit = (token & token::kBit) != 0;
  Edge edge;
  if (last.exit == Exit::kConditional) {
    if (!by_bit) return false;
    const bool taken = (token & token::kZerosMask) != token::kOnlyZeros;
    Block* const next = last.next[taken ? 1 : 0];
    if (next->exit == Exit::kElsewhere) return false;
    edge = Edge::onward(find_node({next, 0, Arrival::kPlain, !taken && state.after_return,
                                   taken ? next : state.branch_range_start}),
                        state.caller);
  } else if (last.exit != Exit::kReturn) {
    // The branch ranges that a far branch ends have marks of their own.
    const bool only_pauses = last.exit == Exit::kFar && tells_branch_ranges_;
    edge = Edge::to_target(only_pauses ? token::kPause : kByTarget | token::kDeferred,
                           token & token::kZerosMask, 0, state.caller);
  } else if (!config_.return_compression) {
    edge = Edge::to_target(kByTarget, 0, kEdgesInNode, 0);
  } else if (state.caller == 0) {
    edge = Edge::popping(tells_branch_ranges_ ? find_node({&last, 0, Arrival::kNever}) : 0);
  } else if (by_bit) {
    edge = Edge::onward(state.caller, 0);
  } else {
    return false;
  }
  graph_.instructions_[id] = instructions;
  graph_.edges_[id] = edge;
  return true;
}

}  // namespace branchline::formats::pt
