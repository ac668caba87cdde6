#pragma once

#include "formats/coresight/etm/walker.h"

namespace branchline::formats::coresight::etm {

// The packets that the hot loop may read on its own.
struct Packets {
  Bytes trace;
  size_t& offset;
  size_t end;
  Compression& compression;

  // Stopping short of the end lets packets be read without bounds checks.
  const uint8_t* limit() const {
    constexpr size_t kLongest = 16;
    return trace.data() + std::min(end, trace.size() - std::min(trace.size(), kLongest));
  }
};

// Takes `atoms` and then further atom, address and timing packets, for as long as they lead through
// blocks that are decoded and need no care. Returns the atoms that are left over.
//
// It follows a successful Walker::begin_range(), and writes the steps that the walker would.
Atoms run_hot_loop(Walker& walker, const Setup& setup, Atoms atoms, const Packets& packets);

// Whether the hot loop can take a block.
inline bool is_plain(const trace::Block& block) { return block.exit <= isa::Exit::kIndirectCall; }

}  // namespace branchline::formats::coresight::etm
