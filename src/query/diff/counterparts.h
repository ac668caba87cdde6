#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "query/calls/call_tree.h"

namespace branchline::query::diff {

// The recording before, and the one after.
template <typename Value>
using Both = std::array<Value, 2>;

inline void add_functions(const calls::CallTree& tree,
                          std::set<const calls::Function*>& functions) {
  for (calls::CallTree::Node node = 1; node < tree.size(); ++node) {
    functions.insert(&tree.function(node));
  }
}

// Gives the same number to the functions of two recordings that stand for each other. They are
// known by their names, since two builds differ in addresses, and perhaps in the program's name.
// The numbers are dense, and in the order of the names.
class Counterparts {
 public:
  explicit Counterparts(const Both<std::set<const calls::Function*>>& functions);

  size_t size() const { return names_.size(); }
  uint32_t number_of(const calls::Function& function) const { return numbers_.at(&function); }
  const std::string& name(uint32_t number) const { return names_[number]; }

 private:
  std::unordered_map<const calls::Function*, uint32_t> numbers_;
  std::vector<std::string> names_;
};

}  // namespace branchline::query::diff
