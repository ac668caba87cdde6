#include "query/stack_summaries.h"

#include <algorithm>
#include <span>

namespace branchline::query {
namespace {

using calls::CallTree;
using calls::Function;
using Node = CallTree::Node;

// Each stack is at one of its frames. Those at one function make a box, and all move on outwards.
std::vector<Box> reversed_boxes(const StackWeights& weights, uint64_t least, uint32_t deepest) {
  struct Stack {
    Node frame;
    uint64_t weight;
  };
  const CallTree& tree = weights.tree();
  std::vector<Stack> all;
  for (Node node = 1; node < tree.size(); ++node) {
    if (weights.own_weight(node) != 0) all.push_back({node, weights.own_weight(node)});
  }
  std::vector<std::pair<Box, std::span<Stack>>> waiting;
  const auto divide = [&](std::span<Stack> stacks, uint32_t depth) {
    const auto index_of = [&](const Stack& stack) { return tree.function(stack.frame).index; };
    std::ranges::sort(stacks, {}, index_of);
    const size_t before = waiting.size();
    while (!stacks.empty()) {
      const auto end = std::ranges::upper_bound(stacks, index_of(stacks[0]), {}, index_of);
      Box box{depth, &tree.function(stacks[0].frame), 0};
      for (const Stack& stack : std::span(stacks.begin(), end)) box.weight += stack.weight;
      if (box.weight >= least) waiting.emplace_back(box, std::span(stacks.begin(), end));
      stacks = {end, stacks.end()};
    }
    std::sort(waiting.begin() + before, waiting.end(), [](const auto& a, const auto& b) {
      return a.first.function->name > b.first.function->name;
    });
  };
  std::vector<Box> boxes;
  for (divide(all, 1); !waiting.empty();) {
    const auto [box, stacks] = waiting.back();
    waiting.pop_back();
    boxes.push_back(box);
    if (box.depth == deepest) continue;
    for (Stack& stack : stacks) stack.frame = tree.parent(stack.frame);
    const auto ended = std::ranges::remove(stacks, CallTree::kRoot, &Stack::frame);
    divide({stacks.begin(), ended.begin()}, box.depth + 1);
  }
  return boxes;
}

// Adds each node's weights to the function that `key_of` gives, if any. A total counts only at the
// outermost node of a stack that has that key.
std::vector<FunctionWeight> add_up(const StackWeights& weights, const auto& key_of) {
  const std::vector<uint64_t> totals = weights.totals();
  std::vector<FunctionWeight> sums;  // by index
  std::vector<uint32_t> open;        // likewise
  std::vector<const Function*> path;
  weights.visit(totals, 1, [&](Node node, uint32_t depth) {
    for (; path.size() >= depth; path.pop_back()) {
      if (path.back() != nullptr) --open[path.back()->index];
    }
    const Function* const key = path.emplace_back(key_of(node));
    if (key == nullptr) return;
    if (key->index >= sums.size()) {
      sums.resize(key->index + 1);
      open.resize(sums.size());
    }
    FunctionWeight& sum = sums[key->index];
    sum.function = key;
    sum.self += weights.own_weight(node);
    if (open[key->index]++ == 0) sum.total += totals[node];
  });
  std::erase_if(sums, [](const FunctionWeight& sum) { return sum.total == 0; });
  return sums;
}

}  // namespace

std::vector<Box> boxes_of(const StackWeights& weights, bool reversed, uint64_t least,
                          uint32_t deepest) {
  if (reversed) return reversed_boxes(weights, least, deepest);
  const std::vector<uint64_t> totals = weights.totals();
  std::vector<Box> boxes;
  weights.visit(totals, least, [&](Node node, uint32_t depth) {
    if (depth <= deepest) boxes.push_back({depth, &weights.tree().function(node), totals[node]});
  });
  return boxes;
}

std::vector<FunctionWeight> function_weights(const StackWeights& weights) {
  return add_up(weights, [&](Node node) { return &weights.tree().function(node); });
}

Relatives relatives_of(const StackWeights& weights, const Function& function) {
  const CallTree& tree = weights.tree();
  const auto at = [&](Node node) {
    return node != CallTree::kRoot ? &tree.function(node) : nullptr;
  };
  return {
      add_up(weights,
             [&](Node node) { return at(node) == &function ? at(tree.parent(node)) : nullptr; }),
      add_up(weights,
             [&](Node node) { return at(tree.parent(node)) == &function ? at(node) : nullptr; })};
}

}  // namespace branchline::query
