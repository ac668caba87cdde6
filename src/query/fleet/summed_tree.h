#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "query/fleet/catalog.h"

namespace branchline::query::fleet {

// The stacks of many recordings, with a sum for each. The numbers of the nodes depend on the order
// of adding, but a node's is always higher than its parent's.
template <typename Sum>
class SummedTree {
 public:
  struct Node {
    uint32_t parent = 0;
    uint32_t function = 0;  // in the catalog
    Sum sum{};

    void fields(auto& io) { io(parent, function, sum); }
  };

  const std::vector<Node>& nodes() const { return nodes_; }  // the first is the root
  Catalog& catalog() { return catalog_; }
  const Catalog& catalog() const { return catalog_; }

  // Returns the child's number.
  uint32_t add(uint32_t parent, uint32_t function, const Sum& sum) {
    // The table is not packed, since most trees are only read.
    for (uint32_t node = children_.size() + 1; node < nodes_.size(); ++node) {
      children_.emplace(key_of(nodes_[node].parent, nodes_[node].function), node);
    }
    const auto [child, is_new] = children_.try_emplace(key_of(parent, function), nodes_.size());
    if (is_new) nodes_.push_back({parent, function});
    nodes_[child->second].sum += sum;
    return child->second;
  }
  void add_to(uint32_t node, const Sum& sum) { nodes_[node].sum += sum; }

  // Returns the number here for each function there.
  std::vector<uint32_t> add(const SummedTree& other) {
    std::vector<uint32_t> functions = catalog_.add(other.catalog_);
    std::vector<uint32_t> joined(other.nodes_.size());
    add_to(0, other.nodes_[0].sum);
    for (size_t at = 1; at < joined.size(); ++at) {
      const Node& node = other.nodes_[at];
      joined[at] = add(joined[node.parent], functions[node.function], node.sum);
    }
    return functions;
  }

  void fields(auto& io) { io(catalog_, nodes_); }

 private:
  static uint64_t key_of(uint32_t parent, uint32_t function) {
    return uint64_t{parent} << 32 | function;
  }

  Catalog catalog_;
  std::vector<Node> nodes_ = {Node()};
  std::unordered_map<uint64_t, uint32_t> children_;
};

}  // namespace branchline::query::fleet
