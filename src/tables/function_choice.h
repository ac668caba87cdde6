#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "query/calls/walk.h"
#include "query/latency/targets.h"

namespace branchline::tables {

// The functions that a filter's lists mean. Names are taken as `latency` takes them.
class FunctionChoice {
 public:
  // Throws Error if no function of one of the names ran in the whole trace.
  FunctionChoice(const query::Filter& code, query::calls::Walk& walk);

  // Nothing unless it is wanted. The functions that one name means have the same number.
  std::optional<uint32_t> group_of(const query::calls::Function& function);

 private:
  query::Filter binaries_;
  std::deque<query::latency::Targets> names_;
};

}  // namespace branchline::tables
