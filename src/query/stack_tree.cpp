#include "query/stack_tree.h"

#include <algorithm>
#include <utility>

namespace branchline::query {

using calls::CallTree;

// Reversed stacks share few nodes, so deep ones are cut.
void StackTree::reverse(const calls::Function& more, bool keeps_roots) {
  constexpr size_t kMostFrames = 128;
  const CallTree old = std::exchange(tree_, {});
  const std::vector<uint64_t> weights = std::exchange(weights_, {0});
  std::vector<Node> firsts(old.size());  // by node: the frame that stays first, or the root
  for (Node own = 1; own < old.size(); ++own) {
    const Node parent = old.parent(own);
    const Node first = firsts[own] =
        keeps_roots && parent == CallTree::kRoot ? own : firsts[parent];
    if (weights[own] == 0) continue;
    Node node = keeps_roots ? child(CallTree::kRoot, old.function(first)) : CallTree::kRoot;
    Node frame = own;
    for (size_t left = kMostFrames; frame != first && left != 0; --left) {
      node = child(node, old.function(frame));
      frame = old.parent(frame);
    }
    if (frame != first) node = child(node, more);
    weights_[node] += weights[own];
  }
  is_reversed_ = true;
}

std::vector<uint64_t> StackTree::totals() const {
  std::vector<uint64_t> totals = weights_;
  for (Node node = tree_.size() - 1; node != CallTree::kRoot; --node) {
    totals[tree_.parent(node)] += totals[node];
  }
  return totals;
}

void StackTree::visit(const std::vector<uint64_t>& totals, uint64_t least,
                      const std::function<void(Node, uint32_t depth)>& visit) const {
  std::vector<Node> first_child(tree_.size());
  std::vector<Node> next_sibling(tree_.size());
  for (Node node = 1; node < tree_.size(); ++node) {
    if (totals[node] >= least)
      next_sibling[node] = std::exchange(first_child[tree_.parent(node)], node);
  }
  std::vector<std::pair<Node, uint32_t>> waiting = {{CallTree::kRoot, 0}};
  while (!waiting.empty()) {
    const auto [node, depth] = waiting.back();
    waiting.pop_back();
    if (node != CallTree::kRoot) visit(node, depth);
    const size_t before = waiting.size();
    for (Node child = first_child[node]; child != CallTree::kRoot; child = next_sibling[child]) {
      waiting.emplace_back(child, depth + 1);
    }
    std::sort(waiting.begin() + before, waiting.end(), [this](const auto& a, const auto& b) {
      return tree_.function(a.first).name > tree_.function(b.first).name;
    });
  }
}

}  // namespace branchline::query
