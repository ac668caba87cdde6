#pragma once

#include <string_view>

#include "base/error.h"
#include "query/calls/walk.h"
#include "query/stack_tree.h"

namespace branchline::cli {

// The value of a flame graph's --weight.
inline query::Weight weight_named(std::string_view name) {
  if (name == "time") return query::Weight::kTime;
  if (name == "wall") return query::Weight::kWall;
  if (name == "instructions") return query::Weight::kInstructions;
  throw UsageError("write time, wall or instructions");
}

inline void require_times(query::Weight weight, const query::calls::Walk& walk,
                          std::string_view input) {
  if (weight != query::Weight::kInstructions && walk.clock() == query::calls::Clock::kNone) {
    throw Error("{}: the trace has no times; give --weight instructions", input);
  }
}

}  // namespace branchline::cli
