#include "query/symbol_filter.h"

#include <algorithm>

namespace branchline::query {

SymbolFilter::SymbolFilter(const Filter& filter, ChosenFunctions& chosen)
    : filter_(filter), chosen_(chosen), binaries_{.dsos = filter.dsos} {
  for (const std::string& name : filter.symbols) lookups_.emplace_back(name);
}

bool SymbolFilter::keeps(const symbols::Location& location) {
  if (filter_.keeps_code(location)) return true;
  if (lookups_.empty() || location.image == nullptr || !binaries_.keeps_code(location))
    return false;
  if (location.symbol != nullptr && location.symbol == last_.first) return last_.second;

  const symbols::Image& image = *location.image;
  const auto* function = image.functions().at(location.position()).function;
  if (function == nullptr) return false;
  const auto [known, is_new] = is_meant_.try_emplace(function);
  if (is_new) {
    known->second = std::ranges::any_of(lookups_, [&](symbols::FunctionLookup& lookup) {
      return lookup.names(image, *function) ||
             (lookup.may_be_chosen(image, *function) && chosen_.has(image, *function));
    });
  }
  // A label may reach over several functions.
  if (!function->is_label && function == location.symbol) last_ = {function, known->second};
  return known->second;
}

bool SymbolFilter::is_stub(const symbols::Location& location) {
  if (location.symbol == nullptr) return false;
  const auto [known, is_new] = is_stub_.try_emplace(location.symbol);
  if (!is_new) return known->second;
  const symbols::Image& image = *location.image;
  const auto* stub = image.symbols().find(location.position());
  known->second =
      stub != nullptr && stub->kind == symbols::SymbolTable::Kind::kStub &&
      std::ranges::any_of(lookups_, [&](const symbols::FunctionLookup& lookup) {
        return lookup.pattern().matches(stub->linkage_name, symbols::Identity::of(image, *stub));
      });
  return known->second;
}

}  // namespace branchline::query
