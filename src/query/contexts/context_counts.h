#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "query/contexts/context_tree.h"

namespace branchline::query::contexts {

// How many contexts a profile keeps, besides each function's base, unless it is told otherwise.
constexpr size_t kDefaultBudget = 10'000;

// Each instruction from `start` up to `end` ran `count` times.
struct Stretch {
  uint64_t start;
  uint64_t end;
  uint64_t count;

  bool operator==(const Stretch&) const = default;
};

// Adds up those that overlap. The result is sorted, and as few as can be.
std::vector<Stretch> flattened(const std::vector<Stretch>& stretches);

// What one function did in one calling context, without its callees. It may have code of others,
// such as the PLT. That of the root has no known context.
struct Tally {
  uint64_t entries = 0;
  uint64_t instructions = 0;
  uint64_t time = 0;          // in nanoseconds on CPU; 0 if the trace has no times
  std::vector<Stretch> code;  // flattened
  std::map<Call, uint64_t> calls;
};

// What ran in one binary, by calling context.
class ContextCounts {
 public:
  ContextCounts() = default;
  // With a tally for each node.
  ContextCounts(ContextTree tree, std::vector<Tally> tallies)
      : tree_(std::move(tree)), tallies_(std::move(tallies)) {}

  bool empty() const { return tree_.size() == 1 && tallies_[0].code.empty(); }
  const ContextTree& tree() const { return tree_; }
  const Tally& tally(ContextTree::Node node) const { return tallies_[node]; }

  void add(const ContextCounts& other);
  void multiply(uint64_t weight);
  // See ContextTree::trim(). No count is lost.
  ContextCounts trimmed(size_t budget) const;

  // Equal counts give equal bytes.
  std::string encoded() const;
  // Throws Error, or one of protozero's exceptions.
  static ContextCounts decoded(std::string_view bytes);

 private:
  void add_tallies(const ContextCounts& other, const std::vector<ContextTree::Node>& numbers);

  ContextTree tree_;
  std::vector<Tally> tallies_{1};
};

}  // namespace branchline::query::contexts
