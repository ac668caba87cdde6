#pragma once

#include <memory>
#include <vector>

#include "formats/coresight/etm/unit.h"
#include "trace/decoder.h"

namespace branchline::formats::coresight::etm {

// Each span holds one unit's trace without frames, and is decoded from a fresh start.
std::unique_ptr<trace::Protocol> make_protocol(std::vector<Unit> units, uint64_t kernel_start);

}  // namespace branchline::formats::coresight::etm
