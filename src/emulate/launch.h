#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "emulate/architecture.h"

// Starts a program under QEMU. The recorder does so for the first program, and the plugin for each
// one that a traced process executes.
namespace branchline::emulate {

// A variable that is meant for the program, but would also act on QEMU, has this before its name
// until the plugin takes it away.
constexpr std::string_view kHiddenPrefix = "BRANCHLINE_HIDES_";

struct Emulator {
  const Architecture* architecture;
  std::string qemu;
  std::string plugin;
  std::string channel;  // the shared memory's name
  std::string sysroot;  // where to look first for the loader and libraries
};

struct Program {
  std::string name;  // the kernel's short name for the process
  std::string path;  // of an ELF file
  std::vector<std::string> arguments;
  const Architecture* architecture = nullptr;
  int descriptor = -1;  // that only `path` needs. The plugin closes it
};

bool is_native(const Architecture& architecture);

// The file that a shell would run for `name`, or an empty string.
std::string search_path(const std::string& name);

// The same, but throws Error unless there is one that this user may execute.
std::string find_executable(const std::string& name);

// As execve takes them. `strings` must outlive the result.
std::vector<char*> pointers_to(std::vector<std::string>& strings);

// Follows #! lines as execve does. Throws Error unless they lead to a program that QEMU can run.
Program resolve_program(const std::string& path, std::vector<std::string> arguments);

// Replaces this process. Returns only on failure, with errno set.
void exec_emulated(const Emulator& emulator, const Program& program,
                   const std::vector<std::string>& environment);

}  // namespace branchline::emulate
