#pragma once

// Finding sync points (PSB packets), and what two snapshots of one buffer have in common.

#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace branchline::formats::pt {

// `bytes` from their first PSB on. Empty if they have none.
Bytes from_first_psb(Bytes bytes);

// The 56 bits of the TSC that the leading PSB states.
std::optional<uint64_t> tsc_at_psb(Bytes bytes);

struct Novelty {
  Bytes bytes;     // what the later snapshot adds; may be nothing
  bool continues;  // whether that follows the earlier one without a gap
};

Novelty remove_overlap(Bytes earlier, Bytes later, bool has_tsc);

}  // namespace branchline::formats::pt
