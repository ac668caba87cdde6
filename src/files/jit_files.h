#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "files/origin.h"

namespace branchline::files {

// A perf map or a JIT dump is named only by a pid, which another run may have had too. This tells
// by the file's dates, if the recording is this machine's. Safe to use from any thread.
class JitFiles {
 public:
  // `path` is where it was read from.
  JitFiles(const perfdata::Recording& recording, const std::string& path);

  // Why the file cannot be that of the recording's process; empty if it can.
  std::string_view objection(const std::string& path, int32_t pid) const;

 private:
  struct Life {
    uint64_t start = 0;  // on the recording's clock; 0 if it was running already
    bool has_ended = false;
  };

  Life life_of(int32_t pid) const;

  const perfdata::Recording& recording_;
  Origin origin_;
  mutable std::once_flag lives_once_;
  mutable std::map<int32_t, Life> lives_;
};

}  // namespace branchline::files
