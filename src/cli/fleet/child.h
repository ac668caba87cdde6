#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/descriptor.h"

namespace branchline::cli::fleet {

struct Pipe {
  Pipe();

  Descriptor reading;
  Descriptor writing;
};

// Up to the end of the file, or `most` bytes.
std::string read_from(int file, size_t most = SIZE_MAX);

// Waits for a child. Returns how it failed, as "signal 9 (Killed)", or nothing if it did not.
std::string failure_of(pid_t child);

}  // namespace branchline::cli::fleet
