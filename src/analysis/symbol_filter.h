#pragma once

#include <map>
#include <utility>
#include <vector>

#include "analysis/filter.h"
#include "code/function_lookup.h"

namespace branchline::analysis {

// Filter::keeps_code(), but a name in Filter::symbols also keeps the whole of each function that it
// means: see code::FunctionLookup. Each worker has its own.
class SymbolFilter {
 public:
  explicit SymbolFilter(const Filter& filter);

  bool keeps(const code::Location& location);

 private:
  const Filter& filter_;
  Filter binaries_;
  std::vector<code::FunctionLookup> lookups_;
  std::map<const code::Symbol*, bool> is_meant_;  // by function
  std::pair<const code::Symbol*, bool> last_;     // by symbol
};

}  // namespace branchline::analysis
