#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "base/task_pool.h"
#include "query/counts/branch_counts.h"
#include "query/counts/places.h"

namespace branchline::query::counts {

struct BranchQuery {
  TargetOf target_of;
  bool with_departures = false;
};

// What one recording has of the targets.
struct Branches {
  // How often a branch at an offset of a target led to an offset of another file.
  using Departures = std::map<std::tuple<uint64_t, const symbols::Image*, uint64_t>, uint64_t>;
  struct Target {
    BranchCounts counts;
    Departures departures;  // that may be calls
  };

  std::vector<Target> targets;                 // by number; the last may be left out
  bool has_branches = false;                   // in any file
  std::set<const symbols::Image*> images;      // that the branches led to
  std::set<const symbols::Image*> unreadable;  // of those
  engine::Statistics statistics;
};

// One worker's counts. It is given places, and files each under its target.
class Tally {
 public:
  Tally(Session& session, const BranchQuery& query) : places(session, query.target_of) {}

  // A target that turns out to be large gets room for this many at once.
  void expect(size_t edges) { expected_ = edges; }
  // A branch from one target to another counts in both.
  void add(BranchCounts::List list, const Edge& branch);
  void add(const BranchRange& branch_range, uint64_t count);
  void add_range(const Edge& range, uint8_t marks) {
    if (range.from == kOutside || !in_one_target(range.from, range.to)) return;
    target(range.from)
        .counts.add_range({offset_at(range.from), offset_at(range.to), range.count}, marks);
  }
  void add_departure(uint64_t from, const symbols::Image& image, uint64_t to, uint64_t count) {
    target(from).departures[{offset_at(from), &image, to}] += count;
  }

  Places places;
  Branches found;

 private:
  Branches::Target& target(uint64_t place) {
    if (target_at(place) >= found.targets.size()) [[unlikely]]
      found.targets.resize(target_at(place) + 1);
    return found.targets[target_at(place)];
  }

  size_t expected_ = 0;
};

// Empties the tallies. The statistics are left to the caller.
Branches add_up(std::span<Tally* const> tallies, TaskPool& pool);

}  // namespace branchline::query::counts
