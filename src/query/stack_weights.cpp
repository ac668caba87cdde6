#include "query/stack_weights.h"

#include <algorithm>
#include <utility>

namespace branchline::query {

using namespace calls;

StackWeights::StackWeights(Functions& functions, Weight weight)
    : weight_(weight), after_gap_(functions.named("[gap]", Function::Role::kGap)) {}

inline StackWeights::Position& StackWeights::charge(const Thread& thread) {
  if (thread.index >= positions_.size()) [[unlikely]]
    positions_.resize(thread.index + 1);
  Position& position = positions_[thread.index];
  const uint64_t reading = weight_ == Weight::kTime ? thread.now : thread.instructions;
  const uint64_t spent = reading - std::exchange(position.reading, reading);
  if (position.node != CallTree::kRoot && !position.paused) weights_[position.node] += spent;
  return position;
}

void StackWeights::enter(const Thread& thread, const Function& function, Edge /*edge*/) {
  Position& position = charge(thread);
  position.paused = !function.is_code();
  if (position.paused) return;
  if (thread.depth == 0 && thread.stack.follows_gap) {
    position.node = tree_.child(CallTree::kRoot, after_gap_);
  }
  position.node = tree_.child(position.node, function);
  if (position.node >= weights_.size()) weights_.resize(tree_.size());
}

void StackWeights::leave(const Thread& thread, Edge /*edge*/) {
  Position& position = charge(thread);
  if (std::exchange(position.paused, false)) return;
  position.node = thread.depth == 0 ? CallTree::kRoot : tree_.parent(position.node);
}

bool StackWeights::take_sums(const Thread& thread, const CallSums& sums) {
  const bool by_time = weight_ == Weight::kTime;
  Position& position = charge(thread);
  position.reading += by_time ? sums.time : sums.instructions;
  joined_.clear();
  for (const CallSums::Node& own : sums.nodes) {
    const Node node =
        joined_.empty() ? position.node : tree_.child(joined_[own.parent], *own.function);
    joined_.push_back(node);
    if (node >= weights_.size()) weights_.resize(tree_.size());
    weights_[node] += by_time ? own.time : own.instructions;
  }
  return true;
}

std::vector<uint64_t> StackWeights::totals() const {
  std::vector<uint64_t> totals = weights_;
  for (Node node = tree_.size() - 1; node != CallTree::kRoot; --node) {
    totals[tree_.parent(node)] += totals[node];
  }
  return totals;
}

void StackWeights::visit(const std::vector<uint64_t>& totals, uint64_t least,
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
