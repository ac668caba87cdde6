#pragma once

#include <memory>

#include "formats/coresight/etm/split_trace.h"
#include "trace/decoder.h"

namespace branchline::formats::coresight::etm {

// Each span stands for a piece of `source`, and is decoded from a fresh start.
std::unique_ptr<trace::Protocol> make_protocol(std::shared_ptr<const SplitTrace> source,
                                               uint64_t kernel_start);

}  // namespace branchline::formats::coresight::etm
