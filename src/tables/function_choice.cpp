#include "tables/function_choice.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace branchline::tables {
namespace {

using query::calls::Function;
using query::latency::Targets;

Error not_found(const std::string& name, const Targets& targets) {
  const std::vector<std::string> callers = targets.inlined_into();
  return callers.empty() ? query::latency::no_function_ran(name, targets.names_near())
                         : Error("'{}' ran only where it was inlined, as in {}", name,
                                 query::latency::short_list(callers));
}

}  // namespace

FunctionChoice::FunctionChoice(const query::Filter& code, query::calls::Walk& walk)
    : binaries_{.dsos = code.dsos} {
  if (code.symbols.empty()) return;
  std::vector<const Function*> ran = walk.functions_that_ran();
  std::erase(ran, nullptr);
  for (const std::string& typed : code.symbols) {
    const std::string name = printable(typed);
    Targets& targets = names_.emplace_back(name);
    // It has to see every function.
    const auto matches = std::ranges::count_if(
        ran, [&](const Function* one) { return targets.match(*one) != Targets::Match::kNone; });
    if (matches == 0) throw not_found(name, targets);
    targets.settle_ifuncs(walk);
  }
}

std::optional<uint32_t> FunctionChoice::group_of(const Function& function) {
  if (!binaries_.keeps_code({.image = function.identity.image})) return std::nullopt;
  if (names_.empty()) return function.index;
  for (uint32_t number = 0; number < names_.size(); ++number) {
    if (names_[number].match(function) != Targets::Match::kNone) return number;
  }
  return std::nullopt;
}

}  // namespace branchline::tables
