#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "query/calls/clock.h"
#include "query/counts/counts_file.h"
#include "query/fleet/latencies.h"
#include "query/fleet/stacks.h"

namespace branchline::query::fleet {

// A recording in which to look for a build's files. The least is the best.
struct Witness {
  enum class Has : uint8_t { kDebugFile, kPathWithLines, kBinary, kPaths };

  Has has = Has::kPaths;
  std::string recording;

  auto operator<=>(const Witness&) const = default;
  void fields(auto& io) { io(has, recording); }
};

// The answer for some recordings whose figures have one unit. A run has only stacks, latencies or
// counts.
struct Answer {
  std::vector<std::string> recordings;
  Stacks stacks;
  Latencies latencies;
  counts::CountSet counts;
  std::map<std::string, Witness> witnesses;  // by the name of each build that has counts
};

// All that is known of some recordings. What is made of a total depends neither on the order in
// which its parts were added, nor on how they were grouped.
struct Total {
  std::map<calls::Clock, Answer> answers;
  std::map<std::string, std::string> skipped;  // why, by recording
  std::map<std::string, uint64_t> warnings;    // how many recordings gave each
  std::set<std::string> files_read;            // besides the recordings
  uint64_t reused = 0;                         // recordings whose results came from the cache
  // What the results of single recordings have cost.
  uint64_t result_bytes = 0;
  uint64_t merge_nanoseconds = 0;

  void add(Total other);
  // Takes any number of packed totals, one after another.
  void add_packed(std::string_view bytes);
  // For this build of the program only.
  std::string pack() const;

  // Times cannot be added to instructions, nor real ones to simulated ones. This keeps the clock of
  // most recordings, and skips the others. There must be an answer.
  calls::Clock settle_clock();
  // Skips the recordings whose calls went unseen, since they ran a copy of the function's build
  // without its symbol. One that has other calls gets a warning.
  void skip_stripped();
};

}  // namespace branchline::query::fleet
