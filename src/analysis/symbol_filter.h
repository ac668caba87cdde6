#pragma once

#include <map>
#include <utility>
#include <vector>

#include "analysis/chosen_functions.h"
#include "analysis/filter.h"
#include "code/function_lookup.h"

namespace branchline::analysis {

// Filter::keeps_code(), but a name in Filter::symbols also keeps the whole of each function that it
// means: see code::FunctionLookup. Each worker has its own.
class SymbolFilter {
 public:
  // `chosen` is for the same names.
  SymbolFilter(const Filter& filter, ChosenFunctions& chosen);

  bool keeps(const code::Location& location);
  // Whether it is in a PLT stub that leads to a function of one of the names.
  bool is_stub(const code::Location& location);

 private:
  const Filter& filter_;
  ChosenFunctions& chosen_;
  Filter binaries_;
  std::vector<code::FunctionLookup> lookups_;
  std::map<const code::Symbol*, bool> is_meant_;  // by function
  std::map<const code::Symbol*, bool> is_stub_;
  std::pair<const code::Symbol*, bool> last_;  // by symbol
};

}  // namespace branchline::analysis
