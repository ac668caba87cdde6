#pragma once

// Runs the modules of our Python package, for the jobs that Python's libraries do. The interpreter
// is $BRANCHLINE_PYTHON, or else python3 on the PATH.

#include <sys/types.h>
#include <unistd.h>

#include <string>
#include <string_view>
#include <vector>

namespace branchline::cli {

// Throws Error unless that interpreter has `module`. `feature` is what needs it, such as an option.
void require_python_module(std::string_view module, std::string_view feature);

class PythonProcess {
 public:
  // Runs a module such as "branchline.fleet" as the main one. Throws Error.
  PythonProcess(std::string_view module, const std::vector<std::string>& arguments,
                int input = STDIN_FILENO, int output = STDOUT_FILENO);
  PythonProcess(const PythonProcess&) = delete;
  // Kills it, unless it has been waited for.
  ~PythonProcess();

  // Gives the exit status. Throws Error if a signal ended it.
  int wait();

 private:
  pid_t pid_;
};

}  // namespace branchline::cli
