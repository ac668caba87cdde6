#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "query/counts/branch_range_table.h"

namespace branchline::query::contexts {

using counts::kOutside;

// A call, as one binary sees it. Places are its file offsets.
struct Call {
  // The last byte of the call, or of the jump of a tail call. kOutside if the caller is in another
  // file, or did not call: it may have been interrupted.
  uint64_t site = kOutside;
  uint64_t function = kOutside;  // where the callee starts
  std::string name;              // of a callee that has no such place

  auto operator<=>(const Call&) const = default;
};

// Numbers the calling contexts of one binary. A context's number is higher than its parent's.
//
// A child of the root is a function's base context: it stands for the calls whose callers are not
// known, or have been trimmed.
class ContextTree {
 public:
  using Node = uint32_t;
  static constexpr Node kRoot = 0;
  // A call from a context with this many frames starts at its callee's base.
  static constexpr uint32_t kMostFrames = 128;

  size_t size() const { return nodes_.size(); }
  Node parent(Node node) const { return nodes_[node].first; }
  const Call& call(Node node) const { return nodes_[node].second; }

  Node child(Node parent, Call call);
  // Parents first, and siblings by their calls, so the order in which they were added is lost.
  std::vector<Node> in_order() const;

  // Leaves at most `budget` contexts besides the bases: those with the most weight, their callees'
  // included. The others join their functions' bases, and take their callees along. Returns the
  // new number of each.
  std::vector<Node> trim(std::span<const uint64_t> weights, size_t budget);

 private:
  using Key = std::pair<Node, Call>;
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  std::vector<Node> cut(std::span<const uint64_t> totals, uint64_t most, bool only_outermost);

  std::vector<Key> nodes_{1};
  std::unordered_map<Key, Node, KeyHash> numbers_;
};

}  // namespace branchline::query::contexts
