#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/descriptor.h"

namespace branchline::record {

// Learns how processes that are not our children end, without tracing them.
class ProcessEnds {
 public:
  ProcessEnds();

  // Does nothing if the process has been reaped already.
  void watch(int32_t pid);
  // Is readable while ended() has any.
  int descriptor() const { return all_.get(); }
  std::vector<int32_t> ended() const;
  // Stops watching one that has ended, and returns its wait status. Before Linux 6.15 that is lost
  // once its parent has reaped it.
  std::optional<int> take_status(int32_t pid);

 private:
  Descriptor all_;
  std::map<int32_t, Descriptor> processes_;
};

// Whether it has begun to end, or is gone. That holds before its events end, which on newer kernels
// is before its maps go.
bool is_exiting(int32_t pid);

// For a process that the program started. Pipelines and supervisors end those with such signals as
// SIGPIPE and SIGTERM when all is well.
bool is_crash_of_child(int signal);

}  // namespace branchline::record
