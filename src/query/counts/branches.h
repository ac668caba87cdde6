#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "query/counts/branch_counts.h"
#include "query/session.h"

namespace branchline::query::counts {

struct BranchQuery {
  // Chooses the file whose code is counted. Called from any thread.
  std::function<bool(const symbols::Image&)> is_target;
  bool with_departures = false;
};

struct Branches {
  // How often a branch at an offset of the target led to an offset of another file.
  using Departures = std::map<std::tuple<uint64_t, const symbols::Image*, uint64_t>, uint64_t>;

  BranchCounts counts;
  Departures departures;                       // that may be calls
  bool has_branches = false;                   // in any file
  std::set<const symbols::Image*> images;      // that the trace led to
  std::set<const symbols::Image*> unreadable;  // of those
  engine::Statistics statistics;
};

// Counts the ranges and taken branches of one file. The session must have trace.
Branches count_branches(Session& session, const BranchQuery& query);

}  // namespace branchline::query::counts
