#include "decode/pt/graph.h"

#include <utility>

#include "base/prefetch.h"
#include "decode/pt/filters.h"
#include "trace/batch.h"

namespace branchline::decode::pt {
namespace {

using code::Block;
using code::Exit;
using code::Place;

constexpr size_t kMostBiases = size_t{1} << 18;
// The most that one call of enter() or edge_for() adds.
constexpr size_t kSpareNodes = 4 * (Block::kMaxPlainRun + 1);
// Recursion could otherwise make a new node for each level.
constexpr int kMostCallers = 16;
constexpr int kListBits = 16;

}  // namespace

Graph::Graph(const Config& config, code::BlockCache& blocks, Counting counting)
    : config_(config),
      blocks_(blocks),
      tells_legs_(counting == Counting::kLegs),
      owns_blocks_(counting != Counting::kBlocks),
      edges_(kMostEdges),
      instructions_(kMostEdges),
      nodes_(kMostEdges / kEdgesInNode),
      hashed_lists_(size_t{1} << kListBits),
      biases_(kMostBiases) {
  add_node({});
  biases_.add(0);
  bias_numbers_[0] = 0;
}

bool Graph::is_full() const { return nodes_.room() < kSpareNodes || biases_.room() == 0; }

NodeId Graph::add_node(const Node& node) {
  const auto id = static_cast<NodeId>(edges_.size());
  nodes_.add(node);
  edges_.add({}, kEdgesInNode);
  instructions_.add(0, kEdgesInNode);
  return id;
}

// A block can have thousands of callers, and a caller thousands of blocks, so pairs are hashed.
NodeId& Graph::list_for(const Node& node) {
  if (node.caller == 0 && owns_blocks_) return node.block->first_node;
  const uint64_t key = node.block->offset << 32 | node.caller;
  return hashed_lists_[key * 0x9e3779b97f4a7c15 >> (64 - kListBits)];
}

NodeId Graph::find_node(Node wanted) {
  if (!tells_legs_) {
    wanted.after_return = false;
    wanted.leg_start = nullptr;
    if (wanted.arrival != Arrival::kLeaving) wanted.arrival = Arrival::kPlain;
  }
  NodeId& first = list_for(wanted);
  for (NodeId id = first; id != 0; id = node_of(id).sibling) {
    const Node& node = node_of(id);
    if (node.block == wanted.block && node.caller == wanted.caller &&
        node.arrival == wanted.arrival && node.after_return == wanted.after_return &&
        node.leg_start == wanted.leg_start) {
      return id;
    }
  }
  wanted.sibling = first;
  first = add_node(wanted);
  if (wanted.arrival == Arrival::kTip) {
    wanted.after_return = true;
    add_node(wanted);
  }
  return first;
}

Spot Graph::enter(Place place, Arrival arrival, const code::BlockCache::View& view) {
  const code::Image* unreadable = nullptr;
  if (is_full() ||
      (place.block->exit == Exit::kElsewhere && !blocks_.prepare(place, view, unreadable))) {
    return 0;
  }
  if (biases_[last_bias_number_] != place.bias) {
    const auto [number, is_new] = bias_numbers_.try_emplace(place.bias, biases_.size());
    if (is_new) biases_.add(place.bias);
    last_bias_number_ = number->second;
  }
  const bool returned = arrival == Arrival::kReturn;
  return Spot{last_bias_number_} << 32 |
         find_node({place.block, 0, returned ? Arrival::kPlain : arrival, returned, place.block});
}

EdgeId Graph::edge_for(Spot from, uint8_t token, const code::BlockCache::View& view) {
  auto node = static_cast<NodeId>(from);
  if ((token & token::kLeave) != 0) {
    if (is_full()) return 0;
    Node stand_in = node_of(node);
    stand_in.arrival = Arrival::kLeaving;
    node = find_node(stand_in);
  }
  const EdgeId id = node + (token & token::kZerosMask);
  if (!edges_[id].is_made() && (is_full() || !build(id, token, place_of(from).bias, view)))
    return 0;
  const unsigned fitting = (token & token::kLeave) != 0 ? token::kPause : token;
  return edges_[id].ending_for(fitting) != 0 ? id : 0;
}

// 0 if there can be none.
NodeId Graph::node_after_call(const Block& call, NodeId caller) {
  int callers = 0;
  for (NodeId id = caller; id != 0; id = node_of(id).caller) ++callers;
  Block* const next = call.next[0];
  if (next->exit == Exit::kElsewhere || callers == kMostCallers) return 0;
  return find_node({next, caller, Arrival::kPlain, true, next});
}

// Refuses whatever the hot loop would leave to the general code, and what leaves the mapping.
bool Graph::build(EdgeId id, uint8_t token, uint64_t bias, const code::BlockCache::View& view) {
  Node state = node_of(id);
  const unsigned zeros = token & token::kZerosMask;
  unsigned decided = 0;
  unsigned instructions = 0;
  for (;;) {
    Place place{state.block, 0};
    Block& block = *state.block;
    const code::Image* unreadable = nullptr;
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
          instructions_[id] = instructions;
          return finish_edge(id, token, block, state);
        }
      }
      state.leg_start = state.block = block.next[1];
      state.after_return = false;
      continue;
    }
    if (decided != zeros && exit != Exit::kConditional) {
      const EdgeId shorter = id - zeros + decided;
      if (!edges_[shorter].is_made()) {
        instructions_[shorter] = instructions;
        finish_edge(shorter, token::kBit | decided, block, state);
      }
      if (edges_[shorter].ending_for(token::kDeferred) == 0) return false;
      edges_[id] = edges_[shorter].deferred();
      return true;
    }
    ++decided;
    if (decided > zeros || decided == token::kOnlyZeros) {
      instructions_[id] = instructions;
      return finish_edge(id, token, block, state);
    }
    state.block = block.next[0];
  }
}

bool Graph::finish_edge(EdgeId id, uint8_t token, Block& last, Node state) {
  constexpr uint8_t kByTarget = token::kTip | token::kPause;
  const bool by_bit = (token & token::kBit) != 0;
  Edge edge;
  if (last.exit == Exit::kConditional) {
    if (!by_bit) return false;
    const bool taken = (token & token::kZerosMask) != token::kOnlyZeros;
    Block* const next = last.next[taken ? 1 : 0];
    if (next->exit == Exit::kElsewhere) return false;
    edge = Edge::onward(find_node({next, 0, Arrival::kPlain, !taken && state.after_return,
                                   taken ? next : state.leg_start}),
                        state.caller);
  } else if (last.exit != Exit::kReturn) {
    // The legs that a far branch ends have marks of their own.
    const bool only_pauses = last.exit == Exit::kFar && tells_legs_;
    edge = Edge::to_target(only_pauses ? token::kPause : kByTarget | token::kDeferred,
                           token & token::kZerosMask, 0, state.caller);
  } else if (!config_.return_compression) {
    edge = Edge::to_target(kByTarget, 0, kEdgesInNode, 0);
  } else if (state.caller == 0) {
    edge = Edge::popping(tells_legs_ ? find_node({&last, 0, Arrival::kNever}) : 0);
  } else if (by_bit) {
    edge = Edge::onward(state.caller, 0);
  } else {
    return false;
  }
  edges_[id] = edge;
  return true;
}

uint32_t Graph::add_jump(EdgeId source, NodeId target) {
  jumps_.emplace_back(source, target);
  return way_of_jump(jumps_.size() - 1);
}

void Graph::unfold(std::span<const uint64_t> ways, uint64_t time,
                   std::vector<trace::Step>& steps) const {
  using trace::Step;
  for (size_t i = 0; i + 1 < ways.size(); ++i) {
    const uint64_t bias = place_of(ways[i]).bias;
    walk(ways[i], [&](const Block& block, bool taken, bool decides) {
      const uint64_t to = !taken    ? 0
                          : decides ? place_of(ways[i + 1]).address()
                                    : bias + block.next[1]->offset;
      steps.push_back({bias + block.offset + block.last_offset, to, time, &block, block.flags,
                       block.last(), block.count, taken ? Step::Kind::kBranch : Step::Kind::kRange,
                       0});
    });
  }
}

// The last word is where the trail ends. Each edge before it branches, unless it has only zeros.
std::span<const uint64_t> Graph::tail(std::span<const uint64_t> ways, size_t count) const {
  if (count >= ways.size()) return ways;
  size_t first = ways.size() - 1;
  while (first != 0 && count != 0)
    count -= ways[--first] % kEdgesInNode != token::kOnlyZeros ? 1 : 0;
  return ways.subspan(first);
}

// The blocks have long left the cache, so those of the next ways are fetched ahead.
void Graph::spell_out(std::span<const uint64_t> totals, trace::LegSink& sink) const {
  constexpr size_t kAhead = 8;
  const auto total_of = [&](size_t way) { return way < totals.size() ? totals[way] : 0; };
  for (size_t node = 0; node < nodes_.size(); ++node) {
    if (node + kAhead < nodes_.size()) {
      prefetch(nodes_[node + kAhead].block);
      const Block& block = *nodes_[node + kAhead / 2].block;
      prefetch(block.next[0]);
      prefetch(block.next[1]);
    }
    for (EdgeId id = node * kEdgesInNode; id < (node + 1) * kEdgesInNode; ++id) {
      if (const uint64_t count = total_of(way_of_edge(id))) spell_out_edge(id, count, sink);
    }
  }
  for (size_t number = 0; number < jumps_.size(); ++number) {
    if (number + kAhead < jumps_.size()) {
      const auto [far_source, far_target] = jumps_[number + kAhead];
      prefetch(&node_of(far_source));
      prefetch(&node_of(far_target));
      const auto [source, target] = jumps_[number + kAhead / 2];
      prefetch(node_of(source).block);
      prefetch(node_of(target).block);
    }
    if (const uint64_t count = total_of(way_of_jump(number))) spell_out_jump(number, count, sink);
  }
}

// The last branch of an indirect edge belongs to its jumps.
void Graph::spell_out_edge(EdgeId id, uint64_t count, trace::LegSink& sink) const {
  const Edge edge = edges_[id];
  const Block* first = node_of(id).leg_start;
  bool after_return = node_of(id).after_return;
  walk(id, [&](const Block& block, bool taken, bool decides) {
    if (!taken) return;
    sink.add_range(*first, block, std::exchange(after_return, false), count);
    if (decides && edge.is_indirect()) return;
    first = block.exit == Exit::kReturn ? node_of(edge.next()).block : block.next[1];
    sink.add_branch(block, *first, count);
  });
}

void Graph::spell_out_jump(size_t number, uint64_t count, trace::LegSink& sink) const {
  const auto [source, target] = jumps_[number];
  const Block* last = node_of(source).block;
  if (node_of(source).arrival != Arrival::kNever) {
    walk(source, [&](const Block& block, bool /*taken*/, bool /*decides*/) { last = &block; });
  }
  sink.add_branch(*last, *node_of(target).block, count);
}

}  // namespace branchline::decode::pt
