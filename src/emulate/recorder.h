#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "emulate/trace_file.h"

namespace branchline::emulate {

struct Request {
  std::vector<std::string> command;
  std::string event;    // in perf's syntax. If empty, the usual one for the program's architecture
  std::string sysroot;  // if empty, the cross compiler's, or else none
  bool cpus_given = false;
  bool needs_cpus = false;  // in each sample
  FileSettings file;
};

struct Outcome {
  int wait_status;
  uint64_t instructions;  // as counted from the plugin's log, not from the trace
  uint64_t threads;
  uint64_t file_size;
};

// The path of the emulator for an architecture, as uname names it.
std::optional<std::string> find_qemu(std::string_view architecture);

// Runs a command under QEMU until its first process ends, and records it and all that it starts.
Outcome record(const Request& request, Warnings& warnings);

}  // namespace branchline::emulate
