#pragma once

#include <memory>
#include <string_view>

#include "emulate/protocol.h"
#include "emulate/trace_file.h"

namespace branchline::emulate {

// `event` is in perf's syntax, such as "intel_pt/cyc,psb_period=0/u". Throws UsageError.
std::unique_ptr<Protocol> make_intel_pt(std::string_view event, const FileSettings& settings);

}  // namespace branchline::emulate
