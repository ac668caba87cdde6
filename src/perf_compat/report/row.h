#pragma once

#include <cstdint>
#include <vector>

#include "perf_compat/report/call_graph.h"
#include "perf_compat/report/tally.h"

namespace branchline::perf_compat::report {

// What a row shows. The samples of a row agree on its keys, but may differ in the rest, such as
// the thread whose name sets a column's width. As in perf, the earliest speaks for them all.
struct Face {
  const Origin* origin = nullptr;
  const FunctionOrAddress* place = nullptr;  // the sample's, or one of its callers'
  uint64_t address = 0;                      // to show if the place has no symbol
  char level = '.';                          // the letter in "[k]"
  uint64_t time = 0;
};

bool is_earlier(const Face& left, const Face& right);

struct Row {
  struct Share {
    Weight self;
    uint64_t with_children = 0;

    bool operator==(const Share&) const = default;
  };
  // Kept apart, since most rows need none of this.
  struct Extra {
    std::vector<Share> shares;  // of the group's other events
    std::vector<Path> paths;
    uint32_t depth = 0;  // of the longest path
  };

  Face face;
  Share leader;  // the group's first event, whose paths are kept
  Extra* extra = nullptr;
  uint64_t last_tally = 0;  // keeps a recursive function from counting twice

  Share& share(size_t member) { return member == 0 ? leader : extra->shares[member - 1]; }
  const Share& share(size_t member) const {
    return member == 0 ? leader : extra->shares[member - 1];
  }
};

}  // namespace branchline::perf_compat::report
