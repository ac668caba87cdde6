#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/task_pool.h"
#include "output/profile/counts.h"
#include "output/profile/target.h"

namespace branchline::output::profile {

// What ran, instruction by instruction.
struct Executed {
  // Both must outlive it.
  Executed(const Counts& ran, const Target& target) : Executed(ran, target, ran.ranges(target)) {}
  // Only the instructions of some of the ranges.
  Executed(const Counts& ran, const Target& target, std::span<const Edge> ranges);

  // A part of `total`, in percent. It is 0% or 100% only if that is exact.
  std::string share(uint64_t part) const;
  // How many of the instructions that ran have no source line.
  uint64_t without_line() const;

  const Counts& ran;
  const Target& target;
  InstructionCounts counts;
  std::vector<std::pair<uint64_t, uint64_t>> instructions;  // offsets and counts, by offset
  uint64_t total = 0;
};

// The sentence that sums up a profile.
std::string share_without_line(const Counts& ran, const Target& target, TaskPool& pool);

}  // namespace branchline::output::profile
