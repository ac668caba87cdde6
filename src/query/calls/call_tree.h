#pragma once

#include <cstdint>
#include <vector>

#include "base/huge_pages.h"
#include "query/calls/functions.h"

namespace branchline::query::calls {

// Numbers the distinct stacks. A node's number is higher than its parent's.
class CallTree {
 public:
  using Node = uint32_t;
  static constexpr Node kRoot = 0;

  size_t size() const { return nodes_.size(); }
  Node parent(Node node) const { return nodes_[node].parent; }
  const Function& function(Node node) const { return *nodes_[node].function; }  // not of the root
  std::vector<const Function*> path_to(Node node) const;                        // callers first

  // A function mostly makes its calls in the order of last time, and siblings lie close together,
  // so guessing saves most of the table's cache misses.
  Node child(Node parent, const Function& function) {
    const Node previous = nodes_[parent].last_child;
    Node node = nodes_[previous].followed_by;
    if (nodes_[node].function != &function) {
      node = find(parent, function);
      if (previous != kRoot) nodes_[previous].followed_by = node;
    }
    return nodes_[parent].last_child = node;
  }

 private:
  struct Entry {
    const Function* function;
    Node parent;
    Node last_child;
    Node followed_by;  // the sibling that came next last time
  };
  struct Slot {
    Node parent;
    uint32_t function;
    Node node;
  };

  size_t slot_of(Node parent, uint32_t function) const {
    return (uint64_t{function} << 32 | parent) * 0x9e3779b97f4a7c15 >> shift_;
  }
  Node find(Node parent, const Function& function);
  Node add(Node parent, const Function& function);
  void place(Node node);

  std::pmr::vector<Entry> nodes_{1, huge_pages()};
  int shift_ = 64 - 8;
  std::pmr::vector<Slot> slots_{1 << 8, huge_pages()};
};

}  // namespace branchline::query::calls
