#include "emulate/plugin/exec.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <utility>

#include "base/descriptor.h"
#include "base/error.h"
#include "emulate/plugin/log.h"
#include "emulate/plugin/memory.h"
#include "emulate/plugin/registers.h"
#include "emulate/plugin/visits.h"

namespace branchline::emulate::plugin {
namespace {

namespace fs = std::filesystem;

struct Exec {
  int folder = AT_FDCWD;
  uint64_t path;
  uint64_t arguments;
  uint64_t environment;
  int flags = 0;
};

// QEMU's handler would note a signal for a program that is about to go, and leave all others
// blocked. So while this lives, signals act as they will on the new program.
class DefaultSignals {
 public:
  DefaultSignals() {
    for (int signal = 1; signal < NSIG; ++signal) {
      sigaction(signal, nullptr, &actions_[signal]);
      if (is_caught(signal)) std::signal(signal, SIG_DFL);
    }
  }
  ~DefaultSignals() {
    for (int signal = 1; signal < NSIG; ++signal) {
      if (is_caught(signal)) sigaction(signal, &actions_[signal], nullptr);
    }
  }
  DefaultSignals(const DefaultSignals&) = delete;
  DefaultSignals& operator=(const DefaultSignals&) = delete;

 private:
  // QEMU needs these two for the threads that still run.
  bool is_caught(int signal) const {
    const auto handler = actions_[signal].sa_handler;
    return handler != SIG_IGN && handler != SIG_DFL && signal != SIGSEGV && signal != SIGBUS;
  }

  std::array<struct sigaction, NSIG> actions_{};
};

// While this lives, no signal reaches QEMU's handler through the calling thread.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~BlockedSignals() { unblock(); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

  // QEMU's handler leaves all signals blocked, even the C library's own, until the program has it.
  bool one_awaits_the_program() const {
    constexpr int kOfTheLibrary = 32;
    return sigismember(&before_, kOfTheLibrary) == 1 && sigismember(&before_, SIGTERM) == 1;
  }

  void unblock() {
    if (std::exchange(blocked_, false)) pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t before_{};
  bool blocked_ = true;
};

bool changes_user(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & (S_ISUID | S_ISGID)) != 0;
}

bool is_own_program(const std::string& path) {
  return path == "/proc/self/exe" || path == "/proc/thread-self/exe" ||
         path == fmt::format("/proc/{}/exe", getpid());
}

bool goes_through_descriptor(const std::string& path) {
  return path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

// Throws Error where the kernel would refuse, and where the program cannot be emulated.
Program find_program(const Exec& exec, const std::string& own_program) {
  std::string path = read_string(exec.path);
  const bool is_relative = exec.folder != AT_FDCWD && !path.starts_with('/');
  const bool is_folder_itself = path.empty();
  if ((is_folder_itself && (exec.flags & AT_EMPTY_PATH) == 0) ||
      (exec.flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)) != 0) {
    throw Error("bad arguments");
  }
  if (is_relative) {
    path = fmt::format("/dev/fd/{}{}{}", exec.folder, is_folder_itself ? "" : "/", path);
  }
  if (!is_folder_itself && (exec.flags & AT_SYMLINK_NOFOLLOW) != 0 && fs::is_symlink(path)) {
    throw Error("a link");
  }
  if (is_own_program(path)) path = own_program;
  Program program = resolve_program(path, read_strings(exec.arguments));
  if (is_relative && program.path != path && (fcntl(exec.folder, F_GETFD) & FD_CLOEXEC) != 0) {
    throw Error("the interpreter could not open the script");
  }
  return program;
}

// The descriptor in the path may close on exec. A file without another name gets one that stays.
Descriptor keep_reachable(Program& program) {
  if (!goes_through_descriptor(program.path)) return Descriptor();
  std::error_code error;
  const fs::path real = fs::canonical(program.path, error);
  if (!error && fs::equivalent(real, program.path, error)) {
    program.path = real;
    return Descriptor();
  }
  Descriptor kept(open(program.path.c_str(), O_RDONLY));
  program.descriptor = kept.get();
  program.path = fmt::format("/proc/self/fd/{}", kept.get());
  return kept;
}

void try_under_qemu(const Exec& exec, const Emulator& emulator, const std::string& own_program,
                    BlockedSignals& blocked) {
  Program program = find_program(exec, own_program);
  if (program.architecture != emulator.architecture || changes_user(program.path)) return;
  if (!can_open_log(emulator.channel)) {
    if (is_native(*emulator.architecture) && emulator.sysroot == "/") return;
    send(Notice::kUntraced);
  }
  const Descriptor kept = keep_reachable(program);
  const std::vector<std::string> environment = read_strings(exec.environment);
  const DefaultSignals defaults;
  blocked.unblock();
  exec_emulated(emulator, program, environment);
}

}  // namespace

void follow_exec(const Call& call, const Emulator& emulator, const std::string& own_program) {
  const auto& given = call.arguments;
  const bool is_at = call.kind == SystemCall::kExecveat;
  const Exec exec = is_at ? Exec{static_cast<int>(given[0]), given[1], given[2], given[3],
                                 static_cast<int>(given[4])}
                          : Exec{.path = given[0], .arguments = given[1], .environment = given[2]};
  BlockedSignals blocked;
  if (blocked.one_awaits_the_program()) return;  // QEMU delivers it, and makes the call again
  try {
    try_under_qemu(exec, emulator, own_program, blocked);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the kernel has the last word
  }
  blocked.unblock();
  send(Notice::kUntraced);
  // QEMU 7 has no execveat.
  if (is_at && can_write_registers()) {
    syscall(SYS_execveat, exec.folder, exec.path, exec.arguments, exec.environment, exec.flags);
    replace_missing_call(-errno);
  }
}

}  // namespace branchline::emulate::plugin
