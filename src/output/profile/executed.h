#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "output/profile/counts.h"
#include "output/profile/target.h"

namespace branchline::output::profile {

// What ran, instruction by instruction.
struct Executed {
  // Both must outlive it.
  Executed(const Counts& ran, const Target& target);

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

}  // namespace branchline::output::profile
