#include "cli/process_setup.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/input_watch.h"
#include "base/staged_file.h"
#include "base/text.h"
#include "base/write_all.h"

namespace branchline::cli {
namespace {

// Otherwise the next file to be opened would get the number, and the messages with it.
// Each is opened the wrong way round, so that using it still fails.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) >= 0) continue;
    open("/dev/null", (stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
  }
}

// Unlike SIG_IGN, a handler does not outlast an exec.
void let_the_write_fail(int signal) {
  struct sigaction action{};
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

// The thread was reading a mapped file, so it is not inside the allocator or the watch.
void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  static std::atomic_flag is_reported;
  while (is_reported.test_and_set()) pause();
  StagedFile::remove_unfinished();
  if (info->si_code != BUS_ADRERR) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    return;
  }
  std::string problem = "a file was truncated while it was being read, or its disk has failed";
  try {
    InputWatch::verify();
  } catch (const Error& error) {
    problem = printable(error.what());
  }
  static_cast<void>(write_all(STDERR_FILENO, "branchline: " + problem + '\n'));
  _exit(EXIT_FAILURE);
}

}  // namespace

void prepare_for_file_errors() {
  occupy_closed_streams();
  let_the_write_fail(SIGPIPE);
  let_the_write_fail(SIGXFSZ);
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace branchline::cli
