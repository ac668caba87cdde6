#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "output/profile/compiler.h"
#include "output/profile/executed.h"
#include "symbols/source_line.h"

namespace branchline::output::profile {

// How often a line ran in one copy of a function.
struct LineCount {
  // Innermost first, and `at` of the first is the line. Where DWARF has no function, there is one
  // frame, without a name.
  std::vector<symbols::SourceFrame> frames;
  uint64_t count = 0;
  uint64_t bytes = 0;     // of code that ran
  bool is_guess = false;  // it has no code, and the place of its statement is open to doubt
};

struct FunctionCounts {
  struct Mark {
    symbols::SourceLine source;
    uint64_t position;
    uint64_t count;  // at least
  };

  std::vector<LineCount> lines;
  // In optimised code, GCC marks where each statement and each inlined call starts. Those marks
  // stay in their blocks when instructions are moved.
  std::vector<Mark> marks;
};

using Unpack = std::function<Discriminator(uint32_t)>;

// `rows` are those of one function. Lines that did not run are listed too, and a line is listed
// once for each base that `unpack` gives.
FunctionCounts count_lines(const Executed& executed, std::span<const symbols::LineRow> rows,
                           const Compiler& producer, const Unpack& unpack);

}  // namespace branchline::output::profile
