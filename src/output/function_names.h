#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "query/calls/functions.h"
#include "symbols/short_names.h"

namespace branchline::output {

// The short names of the functions in one answer for a reader.
class FunctionNames {
 public:
  // Nulls are passed over.
  explicit FunctionNames(const std::vector<const query::calls::Function*>& functions) {
    for (const auto* function : functions) {
      if (function != nullptr) names_.try_emplace(function->name);
    }
    std::vector<std::string_view> full;
    full.reserve(names_.size());
    for (const auto& [name, shown] : names_) full.push_back(name);
    std::vector<std::string> shown = symbols::short_names(full);
    for (size_t at = 0; at < full.size(); ++at) names_[full[at]] = std::move(shown[at]);
  }

  // A name that was not among them stays whole.
  std::string_view operator()(std::string_view name) const {
    const auto found = names_.find(name);
    return found != names_.end() ? found->second : name;
  }

 private:
  std::map<std::string_view, std::string> names_;
};

}  // namespace branchline::output
