#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "query/calls/call_tree.h"
#include "query/calls/thread.h"

namespace branchline::query {

enum class Weight : uint8_t { kTime, kInstructions };

// Adds up the time on CPU, or the instructions, of each distinct stack.
class StackWeights final : public calls::Observer {
 public:
  using Node = calls::CallTree::Node;

  StackWeights(calls::Functions& functions, Weight weight);

  void enter(const calls::Thread& thread, const calls::Function& function,
             calls::Edge edge) override;
  void leave(const calls::Thread& thread, calls::Edge edge) override;
  bool takes_sums() const override { return true; }
  bool take_sums(const calls::Thread& thread, const calls::CallSums& sums) override;

  Weight weight() const { return weight_; }
  const calls::CallTree& tree() const { return tree_; }
  uint64_t own_weight(Node node) const { return weights_[node]; }
  // By node, with the weights of its children.
  std::vector<uint64_t> totals() const;
  // Visits the nodes whose total reaches `least`: parents first, and siblings by name.
  void visit(const std::vector<uint64_t>& totals, uint64_t least,
             const std::function<void(Node, uint32_t depth)>& visit) const;

 private:
  struct Position {
    Node node = 0;
    bool paused = false;
    uint64_t reading = 0;
  };

  Position& charge(const calls::Thread& thread);

  Weight weight_;
  const calls::Function& after_gap_;
  calls::CallTree tree_;
  std::vector<uint64_t> weights_ = {0};  // by node
  std::vector<Position> positions_;      // by thread
  std::vector<Node> joined_;             // for each node of the latest sums
};

}  // namespace branchline::query
