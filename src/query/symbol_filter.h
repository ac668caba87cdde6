#pragma once

#include <map>
#include <utility>
#include <vector>

#include "query/chosen_functions.h"
#include "query/filter.h"
#include "symbols/function_lookup.h"

namespace branchline::query {

// Filter::keeps_code(), but a name in Filter::symbols also keeps the whole of each function that it
// means: see symbols::FunctionLookup. Each worker has its own.
class SymbolFilter {
 public:
  // `chosen` is for the same names.
  SymbolFilter(const Filter& filter, ChosenFunctions& chosen);

  bool keeps(const symbols::Location& location);
  // Whether it is in a PLT stub that leads to a function of one of the names.
  bool is_stub(const symbols::Location& location);

 private:
  const Filter& filter_;
  ChosenFunctions& chosen_;
  Filter binaries_;
  std::vector<symbols::FunctionLookup> lookups_;
  std::map<const symbols::Symbol*, bool> is_meant_;  // by function
  std::map<const symbols::Symbol*, bool> is_stub_;
  std::pair<const symbols::Symbol*, bool> last_;  // by symbol
};

}  // namespace branchline::query
