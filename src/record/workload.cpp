#include "record/workload.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "emulate/launch.h"
#include "perfdata/marks.h"

namespace branchline::record {
namespace {

[[noreturn]] void run_when_told(const std::string& path, std::vector<std::string> command,
                                int link) {
  const std::vector<char*> words = emulate::pointers_to(command);
  char go = 0;
  if (read(link, &go, 1) == 1) {
    execvp(path.c_str(), words.data());
    const int error = errno;
    send(link, &error, sizeof error, MSG_NOSIGNAL);
  }
  _exit(127);
}

}  // namespace

Workload::Workload(const std::vector<std::string>& command, const sigset_t& signal_mask,
                   bool output_to_stderr, bool writes_marks)
    : path_(emulate::find_executable(command[0])) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw system_error("cannot start a process");
  }
  link_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  pid_ = fork();
  if (pid_ < 0) throw system_error("cannot start a process");
  if (pid_ == 0) {
    close(link_.get());
    sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
    if (output_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
    if (writes_marks) setenv(perfdata::marks::kVariable, "1", 0);
    run_when_told(path_, command, far_end.get());
  }
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, the kernel throws the status away
}

Workload::~Workload() {
  if (!status_) kill(pid_, executed_ ? SIGTERM : SIGKILL);
}

void Workload::start() {
  send(link_.get(), "", 1, MSG_NOSIGNAL);
  int error = 0;
  if (read(link_.get(), &error, sizeof error) > 0) {
    errno = error;
    throw system_error("cannot run " + path_);
  }
  executed_ = true;
}

// A plain wait would also take the stops of a process that we trace.
std::optional<int> Workload::status() {
  siginfo_t info{};
  if (status_ || waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return status_;
  if (info.si_pid == pid_ && info.si_code != CLD_TRAPPED) waitpid(pid_, &status_.emplace(), 0);
  return status_;
}

int Workload::terminate() {
  if (!status()) {
    kill(pid_, SIGTERM);
    kill(pid_, SIGCONT);
    waitpid(pid_, &status_.emplace(), 0);
  }
  return *status_;
}

}  // namespace branchline::record
