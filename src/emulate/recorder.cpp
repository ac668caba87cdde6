#include "emulate/recorder.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <optional>

#include "base/error.h"
#include "base/own_program.h"
#include "emulate/collector.h"
#include "emulate/coresight.h"
#include "emulate/intel_pt.h"
#include "emulate/launch.h"
#include "emulate/shared_channel.h"

namespace branchline::emulate {
namespace {

constexpr std::chrono::milliseconds kInspectionPeriod(20);

std::string find_plugin() {
  constexpr const char* kName = "branchline-qemu.so";
  if (const auto plugin = find_own_file(kName)) return *plugin;
  throw Error("this installation lacks {}, so it cannot record under emulation", kName);
}

// The program may change its directory, and then execute another.
std::optional<std::string> absolute(const std::string& path) {
  char result[PATH_MAX];
  if (realpath(path.c_str(), result) == nullptr) return std::nullopt;
  return result;
}

std::string required_qemu(const Architecture& architecture) {
  if (const auto qemu = find_qemu(architecture.name)) return *qemu;
  throw Error("cannot find qemu-{} in PATH: install the package qemu-user", architecture.name);
}

std::string find_sysroot(const std::string& given, const Architecture& architecture) {
  if (!given.empty()) {
    if (const auto folder = absolute(given + "/")) return *folder;
    throw system_error("cannot use the sysroot " + given);
  }
  if (is_native(architecture)) return "/";
  return absolute(fmt::format("/usr/{}-linux-gnu", architecture.name)).value_or("/");
}

volatile std::sig_atomic_t running_child = 0;
volatile std::sig_atomic_t takes_snapshots = 0;
std::atomic<bool> wants_snapshot = false;

// A request to stop is the program's to answer; the recording ends when it does. What the terminal
// sends has reached the program already. SIGPIPE and SIGCHLD only need to interrupt us.
void on_signal(int signal, siginfo_t* info, void* /*context*/) {
  if (signal == SIGPIPE || signal == SIGCHLD || info->si_code == SI_KERNEL) return;
  if (signal == SIGUSR2 && takes_snapshots != 0) {
    wants_snapshot = true;
  } else if (running_child != 0) {
    kill(running_child, signal);
  }
}

class Child {
 public:
  Child(const Emulator& emulator, const Program& program, bool output_to_stderr) {
    // Until the handlers are in place. The child keeps the dispositions that we were given.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_ = fork();
    if (pid_ == 0) {
      sigprocmask(SIG_SETMASK, &before, nullptr);
      if (output_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
      std::vector<std::string> environment;
      for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
      exec_emulated(emulator, program, environment);
      _exit(127);
    }
    if (pid_ < 0) throw system_error("cannot start a process");
    running_child = pid_;
    struct sigaction action{};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO;
    for (const int signal :
         {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE, SIGCHLD}) {
      sigaction(signal, &action, nullptr);
    }
    sigprocmask(SIG_SETMASK, &before, nullptr);
  }
  // The child still runs here only if the recording has failed.
  ~Child() {
    if (running_child != 0) kill(pid_, SIGTERM);
    running_child = 0;
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  pid_t pid() const { return pid_; }

  std::optional<int> wait_status() const {
    int status = 0;
    if (waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
    running_child = 0;
    return status;
  }

 private:
  pid_t pid_;
};

void check_options(const Request& request, const FileSettings& settings,
                   const Protocol::Description& hardware) {
  if (settings.needs_times && !hardware.timed) {
    throw UsageError("-T, --switch-events and --trigger-slower need times, which '{}' turns off",
                     hardware.event);
  }
  if (request.needs_cpus && settings.per_thread) {
    throw UsageError("a thread's own trace does not tell its CPU: --sample-cpu needs {}",
                     request.file.per_thread ? "a recording without --per-thread" : "-C LIST");
  }
  if (!settings.switch_records && !settings.per_thread) {
    throw UsageError("--no-switch-events needs --per-thread: switches tell a CPU's threads apart");
  }
}

int collect_until_exit(const Child& child, Channel& channel, Collector& collector,
                       Machine& machine) {
  auto next_inspection = std::chrono::steady_clock::now();
  for (;;) {
    const uint32_t seen = channel.work.count();
    const std::optional<int> status = child.wait_status();
    Keeper* keeper = machine.keeper();
    bool is_asked = keeper != nullptr && keeper->is_asked();
    if (wants_snapshot.exchange(false)) is_asked = true;
    collector.drain();
    if (is_asked) machine.keep({perfdata::Trigger::Cause::kUser}, nullptr);
    if (keeper != nullptr) keeper->advance();
    if (status) return *status;
    if (const auto now = std::chrono::steady_clock::now(); now >= next_inspection) {
      collector.inspect();
      next_inspection = now + kInspectionPeriod;
    }
    channel.work.wait(seen, kInspectionPeriod.count());
  }
}

}  // namespace

std::optional<std::string> find_qemu(std::string_view architecture) {
  const std::string name = fmt::format("qemu-{}", architecture);
  // The build brings one along if the system's loads no plugins.
  const auto own = find_own_file("qemu/" + name);
  return own ? own : absolute(search_path(name));
}

Outcome record(const Request& request, Warnings& warnings) {
  const Program program = resolve_program(find_executable(request.command[0]), request.command);
  const Architecture& architecture = *program.architecture;
  const bool is_arm = &architecture == &kAArch64;
  FileSettings settings = request.file;
  if (is_arm && !request.cpus_given) settings.per_thread = true;
  settings.adds_cpus = !request.cpus_given && !settings.noise;
  const std::string event =
      request.event.empty() ? fmt::format("{}//u", architecture.pmu) : request.event;
  const auto protocol = (is_arm ? make_coresight : make_intel_pt)(event, settings);
  check_options(request, settings, protocol->describe());

  const SharedChannel channel;
  const Emulator emulator{&architecture, required_qemu(architecture), find_plugin(), channel.name(),
                          find_sysroot(request.sysroot, architecture)};
  TraceFile file(settings, *protocol);
  Machine machine(settings, *protocol, file);
  Collector collector(channel.get(), machine, file, warnings);

  takes_snapshots = settings.keeper != nullptr ? 1 : 0;
  const Child child(emulator, program, settings.path == "-");
  file.begin(child.pid());
  const int status = collect_until_exit(child, channel.get(), collector, machine);
  collector.finish();

  const Tracees& tracees = collector.tracees();
  if (tracees.instructions() == 0) file.discard();
  if (tracees.programs_started() == 0) {
    throw Error(
        "{} did not load the plugin: put a QEMU from 7.2 to 10 that was built with plugins first "
        "in PATH (static builds, such as Debian 13's, have none)",
        emulator.qemu);
  }
  if (tracees.instructions() == 0) {
    throw Error("{} could not run {}: if its loader is missing, give --sysroot", emulator.qemu,
                program.path);
  }
  file.finish(status);
  if (tracees.programs_started() > 1 && !is_arm && !protocol->describe().timed) {
    warnings.add("without times, trace from before an exec is decoded against the wrong program");
  }
  return {status, tracees.instructions(), tracees.threads_started(), file.size()};
}

}  // namespace branchline::emulate
