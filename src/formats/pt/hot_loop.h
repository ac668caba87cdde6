#pragma once

#include <cstddef>

#include "formats/pt/packet_reader.h"
#include "formats/pt/walker.h"

namespace branchline::formats::pt {

// What is left of a TNT packet.
struct UnusedBits {
  BranchBits bits;
  bool begun = false;  // whether any were used
};

// Decodes the packets that make up nearly all trace (TNT, TIP, TIP.PGD, TIP.PGE, PIP, MTC, CYC and
// PAD) for as long as nothing unusual happens, up to `end` in the current span. The result is
// exactly what the general code would give. It may stop in the middle of a TNT packet.
UnusedBits run_hot_loop(Walker& walker, const Setup& setup, size_t end);

}  // namespace branchline::formats::pt
