#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "history/history.h"
#include "perfdata/cursor.h"
#include "trace/decoder.h"

namespace branchline::engine {

// The start of a chunk at which a worker's guess proved right. Starting cold at the same sync point
// gives the true state again, so no decoder's state has to be stored.
struct Restart {
  uint64_t sync = 0;   // as an offset in the stream
  uint64_t begin = 0;  // 0 for the start of the stream
  trace::Seam::Carried carried = {};
  std::optional<uint64_t> epoch;  // of the last step before it

  bool operator==(const Restart&) const = default;
};

// A place in the merged order from which a later run can go on. Each stream has come as far as its
// first step after `time`, and so have the records.
struct Cut {
  struct Head {
    Restart restart;    // at or before that step
    uint64_t time = 0;  // of that step; kEndOfTime if there is none

    bool operator==(const Head&) const = default;
  };

  uint64_t time = 0;        // in ticks
  std::vector<Head> heads;  // by stream
  std::optional<size_t> running;

  // Of the next record. Without a bookmark, it is found by reading all those before it.
  std::optional<perfdata::Bookmark> bookmark;
  history::Moment moment = 0;
  uint64_t nanoseconds = 0;
  bool has_more_records = true;
};

}  // namespace branchline::engine
