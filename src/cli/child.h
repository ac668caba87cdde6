#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace branchline::cli {

struct Pipe {
  Pipe();

  Descriptor reading;
  Descriptor writing;
};

// Up to the end of the file, or `most` bytes.
std::string read_from(int file, size_t most = SIZE_MAX);

// Starts a program, which is sought on the PATH unless its name has a slash. `words` start with the
// name that it is told. Gives -1 on failure, with errno set.
pid_t spawn(const std::string& program, std::vector<std::string> words, int input = STDIN_FILENO,
            int output = STDOUT_FILENO);

// Gives the status, as waitpid() does. Throws Error.
int wait_for(pid_t child);

// Waits for a child. Returns how it failed, as "signal 9 (Killed)", or nothing if it did not.
std::string failure_of(pid_t child);

}  // namespace branchline::cli
