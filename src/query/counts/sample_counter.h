#pragma once

#include <cstdint>
#include <functional>

#include "engine/pipeline.h"
#include "query/counts/tally.h"

namespace branchline::query::counts {

// A change of flow that a sample tells of, by address. An end that is not known is 0.
struct SampledBranch {
  uint64_t from = 0;
  uint64_t to = 0;
  bool is_counted = false;  // it is the program's own taken branch
  bool interrupts = false;  // the instruction at `from` has yet to run, unless it is a system call
  bool is_mispredicted = false;
  bool is_lone = false;  // no sample tells of the ranges around it
};

// One worker's counts of sampled branches.
class SampleCounter {
 public:
  SampleCounter(Session& session, const BranchQuery& query)
      : tally_(session, query), session_(session), with_departures_(query.with_departures) {}

  void use(const history::Memory& memory) {
    tally_.places.use(memory);
    here_ = {};
  }

  // Counts a branch, and the range from its target up to the next branch.
  void add(const SampledBranch& branch, const SampledBranch& next) {
    tally_.found.has_branches = true;
    const uint64_t to = place_of(branch.to);
    const Region arrival = here_;
    const bool has_range = arrival.contains(next.from) && next.from >= branch.to;
    const uint64_t from = place_of(branch.from);
    if (from == kOutside && to == kOutside) return;
    const unsigned marks = (branch.is_counted ? kCounted : 0) | (branch.is_lone ? kLone : 0) |
                           (branch.is_mispredicted ? kMispredicted : 0) |
                           (next.interrupts ? kInterrupted : 0);
    triples_.add({from, to, has_range ? arrival.place_of(next.from) : kOutside, marks});
    if (with_departures_ && !in_one_target(from, to) && from != kOutside && branch.is_counted &&
        arrival.image != nullptr) {
      departures_.add({from, arrival.offset_of(branch.to), arrival.image->file().index, 0});
    }
  }

  void add_not_taken(uint64_t address) {
    tally_.found.has_branches = true;
    const uint64_t place = place_of(address);
    if (place != kOutside) triples_.add({place, place, kOutside, kNotTaken});
  }

  bool has_counts() const { return !triples_.empty(); }
  void fill_tally();
  Tally& tally() { return tally_; }

 private:
  enum Mark : uint8_t {
    kCounted = 1,
    kMispredicted = 2,
    kLone = 4,
    kNotTaken = 8,
    kInterrupted = 16,
  };

  uint64_t place_of(uint64_t address) {
    if (!here_.contains(address)) [[unlikely]]
      here_ = tally_.places.region_of(address);
    return here_.place_of(address);
  }
  isa::Exit exit_at(uint64_t place) const;
  void tally_range(uint64_t source, const Edge& range, bool is_interrupted);

  Tally tally_;
  Session& session_;
  bool with_departures_;
  Region here_;
  // A branch's source and target, and the end of the range that follows. Whether a return began a
  // range is thus looked up once, and not for each sample.
  BranchRangeTable triples_;
  BranchRangeTable departures_;  // a source, an offset, and the index of the file that has it
};

// Runs `take` on each window of the plan, with its worker's counter, and adds the counters up.
Branches count_samples(Session& session, const BranchQuery& query, engine::Plan plan,
                       const std::function<void(const engine::Window&, SampleCounter&)>& take);

}  // namespace branchline::query::counts
