#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace branchline::emulate {

// A field of an event's config.
struct Term {
  std::string_view name;
  unsigned shift;
  uint64_t most;

  constexpr uint64_t mask() const { return most << shift; }
  constexpr unsigned in(uint64_t config) const { return config >> shift & most; }
};

// Applies the terms of PMU/TERMS/u to `config`. A term named "@" admits a sink's name, which
// changes nothing. Throws UsageError.
uint64_t parse_config(std::string_view event, std::string_view pmu, std::span<const Term> terms,
                      uint64_t config);

}  // namespace branchline::emulate
