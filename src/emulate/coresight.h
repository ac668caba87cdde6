#pragma once

#include <memory>
#include <string_view>

#include "emulate/protocol.h"
#include "emulate/trace_file.h"

namespace branchline::emulate {

// `event` is in perf's syntax, such as "cs_etm/@tmc_etr0,retstack/u". Throws UsageError.
std::unique_ptr<Protocol> make_coresight(std::string_view event, const FileSettings& settings);

}  // namespace branchline::emulate
