#pragma once

#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace branchline::record {

// The command to be recorded. It is forked at once, so that events can be opened on it, but waits.
class Workload {
 public:
  // `signal_mask` is the one to run with. Throws Error if there is no such program.
  Workload(const std::vector<std::string>& command, const sigset_t& signal_mask,
           bool output_to_stderr, bool writes_marks);
  // Ends the command if it still runs, which it does only if the recording has failed.
  ~Workload();
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;

  int32_t pid() const { return pid_; }

  void start();

  // The status from waitpid, once it has ended.
  std::optional<int> status();
  // For whoever else has waited for it.
  void note_end(int status) { status_ = status; }
  // Asks it to end, and waits.
  int terminate();

 private:
  std::string path_;
  int32_t pid_;
  Descriptor link_;  // a byte to it starts the program, and an errno comes back if that fails
  bool executed_ = false;
  std::optional<int> status_;
};

}  // namespace branchline::record
