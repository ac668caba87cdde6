#pragma once

#include <optional>
#include <set>

#include "query/calls/walk.h"
#include "symbols/function_lookup.h"

namespace branchline::query::calls {

// What the ifuncs of one name chose. Trace does not hold what a resolver returned, but mostly just
// one of its choices ran. If not, the trace is walked to see where the ifunc's stubs lead.
class IfuncChoices {
 public:
  using Set = std::set<const Function*>;

  explicit IfuncChoices(symbols::FunctionLookup& lookup) : lookup_(lookup) {}

  // Takes each function with a symbol that runs. Before settle(), any choice is said to be chosen.
  bool is_chosen(const Function& function);
  // Call it after a walk. Returns whether is_chosen() has changed its mind.
  bool settle(Walk& walk);
  const Set& chosen() const { return settled_ ? *settled_ : guessed_; }

 private:
  bool has_doubts();
  Set follow_stubs(Walk& walk);

  symbols::FunctionLookup& lookup_;
  Set ran_;
  Set guessed_;
  std::optional<Set> settled_;
};

}  // namespace branchline::query::calls
