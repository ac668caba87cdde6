#include "cli/fleet/child.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace branchline::cli::fleet {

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

std::string failure_of(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw system_error("cannot wait for a task");
  }
  if (WIFSIGNALED(status)) {
    return fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
  return status == 0 ? "" : fmt::format("status {}", WEXITSTATUS(status));
}

}  // namespace branchline::cli::fleet
