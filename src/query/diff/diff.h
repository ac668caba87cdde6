#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "query/calls/walk.h"
#include "query/code/counts.h"
#include "query/code/ranking.h"
#include "query/code/source_files.h"
#include "query/diff/call_totals.h"
#include "query/diff/lines.h"

namespace branchline::query::diff {

// All that is compared of one recording.
struct Side {
  // Decodes the session's trace, once for stacks and once for lines. Throws Error if it has none.
  Side(Session& session, code::SourcePrefix prefix);

  calls::Walk walk;
  std::optional<CallTotals> stacks;
  engine::Statistics statistics;
  code::Counts counts;
  code::SourceFiles sources;
};

// All text is printable. Times are in nanoseconds, and 0 unless both recordings have them.
struct Diff {
  struct FunctionChange {
    std::string name;
    Both<Figures> own;
    Both<Figures> with_callees;
  };
  struct PathChange {
    std::vector<std::string> frames;  // outermost first
    Both<Figures> own;
  };

  bool has_times = false;
  bool lines_have_times = false;
  Both<Figures> totals;
  // Each has those that changed most first.
  code::Ranking<FunctionChange> functions;
  code::Ranking<PathChange> paths;
  code::Ranking<LineChange> lines;
  code::Ranking<LineChange> edits;  // the lines that differ between the builds, surest first
};

// The figure by whose change the lists are sorted.
using Measure = uint64_t Figures::*;

Diff compare(Side& before, Side& after, Measure measure, size_t most);

}  // namespace branchline::query::diff
