#pragma once

#include <cstddef>

#include "base/option_values.h"
#include "output/profile/format.h"
#include "query/contexts/context_counts.h"

namespace branchline::output::profile {

inline size_t parse_context_budget(std::string_view text) { return number(text, 0, 100'000'000); }

constexpr Setting kMaxContexts = {
    "max-contexts", "N", "keep the N hottest calling contexts, and merge the rest (default: 10000)",
    [](std::string_view text) { parse_context_budget(text); }};

inline size_t context_budget(const Settings& settings) {
  const auto given = settings.find(kMaxContexts.name);
  return given != settings.end() ? parse_context_budget(given->second)
                                 : query::contexts::kDefaultBudget;
}

}  // namespace branchline::output::profile
