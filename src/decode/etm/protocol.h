#pragma once

#include <memory>
#include <vector>

#include "decode/etm/unit.h"
#include "trace/decoder.h"

namespace branchline::decode::etm {

// Each span holds one unit's trace without frames, and is decoded from a fresh start.
std::unique_ptr<trace::Protocol> make_protocol(std::vector<Unit> units, uint64_t kernel_start);

}  // namespace branchline::decode::etm
