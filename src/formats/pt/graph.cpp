#include "formats/pt/graph.h"

#include <utility>

#include "base/prefetch.h"
#include "trace/batch.h"

namespace branchline::formats::pt {
namespace {

using isa::Exit;
using trace::Block;

}  // namespace

EdgeId Graph::take_edges() {
  const std::lock_guard lock(mutex_);
  const EdgeId first = edges_taken_;
  if (first == kMostEdges) return 0;
  edges_taken_ = first + kEdgesAtOnce;
  return first;
}

std::optional<uint32_t> Graph::number_of_bias(uint64_t bias) {
  const std::lock_guard lock(mutex_);
  if (bias_numbers_.size() == kMostBiases) return std::nullopt;
  const auto [entry, is_new] = bias_numbers_.try_emplace(bias, bias_numbers_.size());
  if (is_new) biases_[entry->second] = bias;
  return entry->second;
}

// A block can have thousands of callers, and a caller thousands of blocks, so pairs are hashed.
Published<NodeId>& Graph::list_for(const Node& node) {
  if (node.caller == 0) return lists_[(1 << kCallerListBits) + node.block->number % kBlockLists];
  const uint64_t key = node.block->offset << 32 | node.caller;
  return lists_[key * 0x9e3779b97f4a7c15 >> (64 - kCallerListBits)];
}

uint32_t Graph::add_jump(EdgeId source, NodeId target) {
  const std::lock_guard lock(mutex_);
  jumps_.emplace_back(source, target);
  return path_of_jump(jumps_.size() - 1);
}

void Graph::unfold(std::span<const uint64_t> paths, uint64_t time,
                   std::vector<trace::Step>& steps) const {
  using trace::Step;
  for (size_t i = 0; i + 1 < paths.size(); ++i) {
    const uint64_t bias = place_of(paths[i]).bias;
    walk(paths[i], [&](const Block& block, bool taken, bool decides) {
      const uint64_t to = !taken    ? 0
                          : decides ? place_of(paths[i + 1]).address()
                                    : bias + block.next[1]->offset;
      steps.push_back({bias + block.offset + block.last_offset, to, time, &block, block.flags,
                       block.last(), block.count, taken ? Step::Kind::kBranch : Step::Kind::kRange,
                       0});
    });
  }
}

// The last word is where the trail ends. Each edge before it branches, unless it has only zeros.
std::span<const uint64_t> Graph::tail(std::span<const uint64_t> paths, size_t count) const {
  if (count >= paths.size()) return paths;
  size_t first = paths.size() - 1;
  while (first != 0 && count != 0)
    count -= paths[--first] % kEdgesInNode != token::kOnlyZeros ? 1 : 0;
  return paths.subspan(first);
}

// The blocks have long left the cache, so those of the next paths are fetched ahead.
void Graph::spell_out(size_t first, std::span<const uint64_t> totals,
                      trace::BranchRangeSink& sink) const {
  constexpr size_t kAhead = 8;
  const size_t end = first + totals.size();
  const size_t nodes = edge_count() / kEdgesInNode;
  for (EdgeId id = (first + 1) / 2; path_of_edge(id) < end && id < edge_count(); ++id) {
    if (const size_t node = id / kEdgesInNode; id % kEdgesInNode == 0 && node + kAhead < nodes) {
      prefetch(nodes_[node + kAhead].block);
      if (const Block* block = nodes_[node + kAhead / 2].block) {
        prefetch(block->next[0]);
        prefetch(block->next[1]);
      }
    }
    if (const uint64_t count = totals[path_of_edge(id) - first]) spell_out_edge(id, count, sink);
  }
  for (size_t number = first / 2; path_of_jump(number) < end && number < jumps_.size(); ++number) {
    if (number + kAhead < jumps_.size()) {
      const auto [far_source, far_target] = jumps_[number + kAhead];
      prefetch(&node_of(far_source));
      prefetch(&node_of(far_target));
      const auto [source, target] = jumps_[number + kAhead / 2];
      prefetch(node_of(source).block);
      prefetch(node_of(target).block);
    }
    if (const uint64_t count = totals[path_of_jump(number) - first])
      spell_out_jump(number, count, sink);
  }
}

// The last branch of an indirect edge belongs to its jumps.
void Graph::spell_out_edge(EdgeId id, uint64_t count, trace::BranchRangeSink& sink) const {
  const Edge edge = edges_[id];
  const Block* first = node_of(id).branch_range_start;
  bool after_return = node_of(id).after_return;
  walk(id, [&](const Block& block, bool taken, bool decides) {
    if (!taken) return;
    sink.add_range(*first, block, std::exchange(after_return, false), count);
    if (decides && edge.is_indirect()) return;
    first = block.exit == Exit::kReturn ? node_of(edge.next()).block : block.next[1];
    sink.add_branch(block, *first, count);
  });
}

void Graph::spell_out_jump(size_t number, uint64_t count, trace::BranchRangeSink& sink) const {
  const auto [source, target] = jumps_[number];
  const Block* last = node_of(source).block;
  if (node_of(source).arrival != Arrival::kNever) {
    walk(source, [&](const Block& block, bool /*taken*/, bool /*decides*/) { last = &block; });
  }
  sink.add_branch(*last, *node_of(target).block, count);
}

}  // namespace branchline::formats::pt
