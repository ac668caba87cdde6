#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "formats/coresight/etm/split_trace.h"
#include "formats/coresight/fragments.h"

namespace branchline::formats::coresight {

struct Pieces {
  // One unit's part of a fragment, up to any barrier.
  struct Piece {
    const CoreSight::Fragment* fragment;
    uint32_t unit;
    uint64_t epoch;
    Bytes bytes;  // for its span: see SplitTrace
  };

  std::vector<Piece> list;
  std::shared_ptr<const etm::SplitTrace> trace;  // reads them, by their numbers in the list
};

// Finds how much trace each unit has, and in which frames. It looks only at their trace IDs.
Pieces find_pieces(const CoreSight& input, unsigned jobs, Warnings& warnings);

}  // namespace branchline::formats::coresight
