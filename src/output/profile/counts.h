#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/warnings.h"
#include "output/profile/target.h"
#include "query/counts/binary_counts.h"

namespace branchline::output::profile {

using query::counts::BranchRange;
using query::counts::Edge;
using query::counts::Edges;
using query::counts::kOutside;

// What ran in the target, in all recordings.
class Counts : public query::counts::BinaryCounts {
 public:
  // Takes the target's counts out of the set. Throws Error if they cannot be of its code.
  Counts(query::counts::CountSet& all, const Target& target, Warnings& warnings);

  // Scales the counts, if an instruction's would exceed the limit.
  void fit(uint64_t limit, const Target& target, Warnings& warnings);

  // The runs of instructions without a taken branch, from the first instruction to the last.
  Edges ranges(const Target& target) const;

  // The functions of other files that an indirect branch led to, as far as they have names.
  const Callees& callees_outside(uint64_t from) const;
};

// How often each instruction ran.
class InstructionCounts {
 public:
  explicit InstructionCounts(std::span<const Edge> ranges);

  uint64_t at(uint64_t offset) const;
  uint64_t largest() const;
  // The offset and the count of each one that ran, by offset.
  std::vector<std::pair<uint64_t, uint64_t>> all(const Target& target) const;

 private:
  std::vector<std::pair<uint64_t, uint64_t>> levels_;  // a count holds up to the next offset
};

// The count of a branch instruction, over all its targets.
uint64_t times_taken(const Edges& branches, uint64_t from);

}  // namespace branchline::output::profile
