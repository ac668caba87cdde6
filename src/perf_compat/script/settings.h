#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "perf_compat/script/fields.h"
#include "perfdata/format.h"

namespace branchline::perf_compat::script {

struct Settings {
  enum class TimeBase : uint8_t { kClock, kFirstSample, kPreviousSample };

  FieldChoice fields;
  bool nanoseconds = false;
  TimeBase time_base = TimeBase::kClock;
  size_t dso_width = 0;  // 0 for as wide as the name
  bool hide_callchains = false;
  bool inlined_frames = false;
  bool true_stacks = false;
  size_t max_stack = 0;  // 0 for perf's default
  std::vector<std::string> graph_functions;
  std::set<perfdata::RecordType> shown_records;
  bool dump = false;
};

}  // namespace branchline::perf_compat::script
