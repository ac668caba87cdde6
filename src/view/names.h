#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "output/json.h"
#include "query/calls/functions.h"

namespace branchline::view {

// The page knows a function by its full name, which is told apart from all others that ran.
class Names {
 public:
  explicit Names(const std::vector<const query::calls::Function*>& functions);

  // Its number in the index. Throws Error if none has the name.
  size_t number_of(const std::string& name) const;
  // The members of the page's Name. The function may be of another walk.
  void write(output::CompactJson& json, const query::calls::Function& function) const;

 private:
  struct Entry {
    size_t number;
    std::string short_name;
  };

  std::unordered_map<std::string_view, Entry> entries_;
};

// Numbers the functions of one reply, so that each name is sent once.
class NameTable {
 public:
  int64_t number_of(const query::calls::Function* function);  // -1 for null
  void write(output::CompactJson& json, const Names& names) const;

 private:
  std::unordered_map<const query::calls::Function*, int64_t> numbers_;
  std::vector<const query::calls::Function*> functions_;
};

}  // namespace branchline::view
