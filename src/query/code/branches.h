#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "query/code/annotation.h"
#include "query/code/patterns.h"
#include "query/code/ranking.h"

namespace branchline::query::code {

// How the branches and loops of some functions behaved. All text is printable.
struct Branches {
  struct Site {
    std::string function;
    std::string binary;
    uint64_t address = 0;  // as objdump shows it
    std::string name;      // such as "f+0x12"
    std::string file;      // empty if unknown
    uint32_t line = 0;
    std::optional<std::string> source;
  };

  enum class Pattern : uint8_t { kOneWay, kFew, kAlternating, kRegular, kBiased, kMixed, kRandom };

  struct Conditional {
    Site site;
    uint64_t taken;
    uint64_t not_taken;
    uint64_t changes;
    uint64_t misses;

    Pattern pattern() const;
  };

  struct Repetition {
    Site site;        // of the branch that mostly ends the loop
    uint64_t header;  // an address
    uint64_t iterations;
    Patterns::Trips trips;
  };

  struct Indirect {
    Site site;
    bool is_call;
    uint64_t count;
    uint64_t changes;
    std::vector<Target> targets;
  };

  Ranking<Conditional> conditionals;  // by misses, and then by count
  Ranking<Repetition> loops;          // by iterations
  Ranking<Indirect> indirects;        // by changes of target, and then by count
};

// Decodes the trace once more, with the filter that `counts` was made with. Each list has at most
// `most` items.
Branches study_branches(Session& session, const Filter& filter, Counts& counts,
                        SourceFiles& sources, size_t most);

}  // namespace branchline::query::code
