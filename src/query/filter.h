#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "history/history.h"
#include "symbols/resolver.h"

namespace branchline::query {

// In nanoseconds, with both ends included.
struct TimeRange {
  uint64_t start = 0;
  uint64_t end = ~uint64_t{0};
};

// perf's --time: "START,END" in seconds, several of them apart by spaces, or shares of the
// recording such as "10%/2" and "0%-10%,30%-40%", for which alone `span` is called. The result has
// the ranges of all the texts, sorted. Throws UsageError.
std::vector<TimeRange> parse_time_ranges(const std::vector<std::string>& texts,
                                         const std::function<TimeRange()>& span);

// Which samples to keep. An empty list keeps all.
struct Filter {
  std::vector<TimeRange> times;
  std::vector<int32_t> cpus;
  std::vector<int32_t> pids;
  std::vector<int32_t> tids;
  std::vector<std::string> comms;
  std::vector<std::string> dsos;
  std::vector<std::string> symbols;  // names, or start addresses such as 0x401000

  bool keeps_all() const {
    return times.empty() && cpus.empty() && pids.empty() && tids.empty() && comms.empty() &&
           !looks_at_code();
  }
  bool keeps_time(uint64_t time) const;
  bool keeps_cpu(int32_t cpu) const;
  bool keeps_thread(const history::Thread& thread) const;
  bool looks_at_code() const { return !dsos.empty() || !symbols.empty(); }
  bool keeps_code(const symbols::Location& location) const;
};

}  // namespace branchline::query
