#include "cli/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "emulate/launch.h"

namespace branchline::cli {

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error("cannot make a pipe");
  reading = Descriptor(ends[0]);
  writing = Descriptor(ends[1]);
}

std::string read_from(int file, size_t most) {
  std::array<char, 1 << 16> piece{};
  std::string bytes;
  while (bytes.size() < most) {
    const ssize_t count = read(file, piece.data(), std::min(piece.size(), most - bytes.size()));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw system_error("cannot read from a task");
    if (count > 0) bytes.append(piece.data(), count);
  }
  return bytes;
}

pid_t spawn(const std::string& program, std::vector<std::string> words, int input, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input != STDIN_FILENO) posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  if (output != STDOUT_FILENO) posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child = -1;
  const int failure = posix_spawnp(&child, program.c_str(), &actions, nullptr,
                                   emulate::pointers_to(words).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = failure;
  return failure == 0 ? child : -1;
}

int wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw system_error("cannot wait for a child process");
  }
  return status;
}

std::string failure_of(pid_t child) {
  const int status = wait_for(child);
  if (WIFSIGNALED(status)) {
    return fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
  return status == 0 ? "" : fmt::format("status {}", WEXITSTATUS(status));
}

}  // namespace branchline::cli
