#pragma once

#include <cstdint>
#include <vector>

#include "query/calls/call_tree.h"
#include "query/calls/thread.h"

namespace branchline::query::diff {

struct Figures {
  uint64_t calls = 0;
  uint64_t instructions = 0;
  uint64_t time = 0;

  bool operator==(const Figures&) const = default;
  void operator+=(const Figures& other) {
    calls += other.calls;
    instructions += other.instructions;
    time += other.time;
  }
};

// Adds up each distinct stack. Time outside the program has frames like any other.
class CallTotals final : public calls::Observer {
 public:
  using Node = calls::CallTree::Node;

  void enter(const calls::Thread& thread, const calls::Function& function,
             calls::Edge edge) override {
    Position& position = charge(thread);
    position.node = child(position.node, function);
    own_[position.node].calls +=
        edge == calls::Edge::kCall || edge == calls::Edge::kTailCall ? 1 : 0;
  }

  void leave(const calls::Thread& thread, calls::Edge /*edge*/) override {
    Position& position = charge(thread);
    position.node = tree_.parent(position.node);
  }

  bool takes_sums() const override { return true; }
  bool take_sums(const calls::Thread& thread, const calls::CallSums& sums) override {
    Position& position = charge(thread);
    position.instructions += sums.instructions;
    position.time += sums.time;
    joined_.clear();
    for (const calls::CallSums::Node& one : sums.nodes) {
      const bool is_first = joined_.empty();
      joined_.push_back(is_first ? position.node : child(joined_[one.parent], *one.function));
      own_[joined_.back()] += {is_first ? 0 : one.calls, one.instructions, one.time};
    }
    return true;
  }

  const calls::CallTree& tree() const { return tree_; }
  // Without its callees.
  const Figures& own(Node node) const { return own_[node]; }

 private:
  struct Position {
    Node node = calls::CallTree::kRoot;
    uint64_t instructions = 0;
    uint64_t time = 0;
  };

  Position& charge(const calls::Thread& thread) {
    if (thread.index >= positions_.size()) positions_.resize(thread.index + 1);
    Position& position = positions_[thread.index];
    if (position.node != calls::CallTree::kRoot) {
      own_[position.node] +=
          {0, thread.instructions - position.instructions, thread.now - position.time};
    }
    return position = {position.node, thread.instructions, thread.now};
  }

  Node child(Node parent, const calls::Function& function) {
    const Node node = tree_.child(parent, function);
    if (node >= own_.size()) own_.resize(tree_.size());
    return node;
  }

  calls::CallTree tree_;
  std::vector<Figures> own_{1};      // by node
  std::vector<Position> positions_;  // by thread
  std::vector<Node> joined_;         // for each node of the latest sums
};

}  // namespace branchline::query::diff
