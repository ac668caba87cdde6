#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "perf_compat/report/settings.h"
#include "perf_compat/report/tally.h"

namespace branchline::perf_compat::report {

// A run of a stack's frames in the order in which they are shown, and what went through it.
struct Path {
  const FunctionOrAddress* const* first;
  uint32_t size;
  int32_t step;  // 1 towards the callers, -1 towards the callees
  Weight weight;

  // All of a stack, up to the greatest depth.
  static Path of(const Stack& stack, const CallGraphSettings& settings, Weight weight);

  const FunctionOrAddress& operator[](size_t i) const {
    return *first[static_cast<ptrdiff_t>(i) * step];
  }
  Path from(size_t i) const {
    return {first + static_cast<ptrdiff_t>(i) * step, static_cast<uint32_t>(size - i), step,
            weight};
  }
};

// Appends the graph that goes under a row. `row_period` is the row's own share of `total_period`.
void append_call_graph(std::string& out, std::vector<Path> paths, uint64_t row_period,
                       uint64_t total_period, const Settings& settings);

}  // namespace branchline::perf_compat::report
