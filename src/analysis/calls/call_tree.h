#pragma once

#include <cstdint>
#include <vector>

#include "analysis/calls/functions.h"

namespace branchline::analysis::calls {

// Numbers the distinct stacks. A node's number is higher than its parent's.
class CallTree {
 public:
  using Node = uint32_t;
  static constexpr Node kRoot = 0;

  size_t size() const { return nodes_.size(); }
  Node parent(Node node) const { return nodes_[node].parent; }
  const Function& function(Node node) const { return *nodes_[node].function; }  // not of the root

  Node child(Node parent, const Function& function) {
    for (size_t at = slot_of(parent, function.index);; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.node == kRoot) return add(parent, function);
      if (slot.parent == parent && slot.function == function.index) return slot.node;
    }
  }

 private:
  struct Entry {
    const Function* function;
    Node parent;
  };
  struct Slot {
    Node parent;
    uint32_t function;
    Node node;
  };

  size_t slot_of(Node parent, uint32_t function) const {
    return (uint64_t{function} << 32 | parent) * 0x9e3779b97f4a7c15 >> shift_;
  }
  Node add(Node parent, const Function& function);
  void place(Node node);

  std::vector<Entry> nodes_ = std::vector<Entry>(1);
  int shift_ = 64 - 8;
  std::vector<Slot> slots_ = std::vector<Slot>(1 << 8);
};

}  // namespace branchline::analysis::calls
