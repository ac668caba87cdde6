#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "formats/coresight/fragments.h"
#include "formats/coresight/spill_buffer.h"

namespace branchline::formats::coresight {

struct SplitTrace {
  // One unit's part of a fragment, up to any barrier.
  struct Piece {
    const CoreSight::Fragment* fragment;
    uint32_t unit;
    uint64_t epoch;
    Bytes bytes;
  };

  std::vector<Piece> pieces;
  std::shared_ptr<std::deque<SpillBuffer>>
      buffers;  // they hold the bytes of the pieces that were framed
};

// Takes the frames apart once, however many CPUs share them.
SplitTrace split_fragments(const CoreSight& input, unsigned jobs, Warnings& warnings);

}  // namespace branchline::formats::coresight
