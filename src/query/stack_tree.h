#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "query/calls/call_tree.h"

namespace branchline::query {

// kTime is time on CPU, and kWall adds the waits.
enum class Weight : uint8_t { kTime, kWall, kInstructions };

// Distinct stacks, each with its time or its instructions.
class StackTree {
 public:
  using Node = calls::CallTree::Node;

  explicit StackTree(Weight weight) : weight_(weight) {}

  Node child(Node parent, const calls::Function& function) {
    const Node node = tree_.child(parent, function);
    if (node >= weights_.size()) weights_.resize(tree_.size());
    return node;
  }
  void add(Node node, uint64_t weight) { weights_[node] += weight; }
  // Puts the innermost frames first or, with `keeps_roots`, just after the outermost. `more` stands
  // for the rest of a deep stack.
  void reverse(const calls::Function& more, bool keeps_roots);

  bool is_reversed() const { return is_reversed_; }
  Weight weight() const { return weight_; }
  const calls::CallTree& tree() const { return tree_; }
  uint64_t own_weight(Node node) const { return weights_[node]; }
  // By node, with the weights of its children.
  std::vector<uint64_t> totals() const;
  // Visits the nodes whose total reaches `least`: parents first, and siblings by name.
  void visit(const std::vector<uint64_t>& totals, uint64_t least,
             const std::function<void(Node, uint32_t depth)>& visit) const;

 protected:
  Weight weight_;
  calls::CallTree tree_;
  std::vector<uint64_t> weights_ = {0};  // by node

 private:
  bool is_reversed_ = false;
};

constexpr std::string_view kMoreCallers = "[more callers]";

}  // namespace branchline::query
