#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "emulate/protocol.h"
#include "emulate/trace_file.h"

namespace branchline::emulate {

struct Outcome {
  int wait_status;
  uint64_t instructions;  // as counted from the plugin's log, not from the trace
  uint64_t threads;
  uint64_t file_size;
};

// Runs a command under QEMU until its first process ends, and records it and all that it starts.
Outcome record(const std::vector<std::string>& command, const FileSettings& settings,
               const Protocol& protocol, Warnings& warnings);

}  // namespace branchline::emulate
