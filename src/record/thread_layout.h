#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace branchline::record {

// One of the threads that empty the rings.
struct ThreadCpus {
  std::vector<int32_t> rings;
  std::vector<int32_t> affinity;  // where it runs; empty for anywhere
};

// From the value of perf's --threads: cpu, core, package, numa, or RINGS/AFFINITY:... It is never
// empty. Throws UsageError.
std::vector<ThreadCpus> parse_thread_layout(std::string_view text);

}  // namespace branchline::record
