#pragma once

#include "decode/etm/walker.h"

namespace branchline::decode::etm {

// The packets that the hot loop may read on its own.
struct Packets {
  Bytes trace;
  size_t& offset;
  size_t end;
  Compression& compression;
};

// Takes `atoms` and then further atom and address packets, for as long as they lead through blocks
// that are decoded and need no care. Returns the atoms that are left over.
//
// It follows a successful Walker::begin_range(), and writes the steps that the walker would.
Atoms run_hot_loop(Walker& walker, const Setup& setup, Atoms atoms, const Packets& packets);

// Whether the hot loop can take a block.
inline bool is_plain(const code::Block& block) { return block.exit <= code::Exit::kIndirectCall; }

}  // namespace branchline::decode::etm
