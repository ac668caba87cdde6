#pragma once

#include <cstdint>

#include "trace/block.h"
#include "trace/path_table.h"

namespace branchline::formats::coresight::etm {

// Blocks of which all but the last end in a direct branch. A trail is a row of these, and ends with
// one that only tells where the one before it led.
struct Stretch {
  static constexpr size_t kWords = 3;

  trace::LoadedBlock start;
  uint64_t atoms;  // one for each block, from the lowest bit up to a final 1

  uint64_t* write(uint64_t* words) const {
    words[0] = reinterpret_cast<uintptr_t>(start.block);
    words[1] = start.bias;
    words[2] = atoms;
    return words + kWords;
  }
};

const trace::TrailTable& stretch_table();

}  // namespace branchline::formats::coresight::etm
