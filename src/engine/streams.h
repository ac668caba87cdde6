#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "engine/survey.h"
#include "engine/trace_source.h"

namespace branchline::engine {

// Which records tell what thread a CPU runs. Numbered as in perf's files.
enum class SwitchSource : uint8_t { kNone, kTracepoint, kPerTask, kCpuWide };

struct StreamRules {
  SwitchSource switch_source = SwitchSource::kNone;
  // Set if buffers may repeat each other. Gives what `later` adds, and whether there is no gap.
  std::function<std::pair<Bytes, bool>(Bytes earlier, Bytes later)> remove_overlap;
};

// Joins each ring's buffers into a stream, and works out whose trace it is at each time.
std::vector<trace::Stream> build_streams(const Survey& survey, const TraceSource& source,
                                         const StreamRules& rules);

}  // namespace branchline::engine
