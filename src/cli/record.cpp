#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "emulate/intel_pt.h"
#include "emulate/recorder.h"

namespace branchline::cli {
namespace {

constexpr const char* kUsage =
    "usage: branchline record [OPTIONS] -- PROGRAM [ARGUMENTS]\n\n"
    "Runs an x86-64 program under QEMU and writes every branch it takes as Intel PT.\n"
    "Terms: cyc, cyc_thresh=N, mtc=0, mtc_period=N, noretcomp, psb_period=N, tsc=0.";

std::vector<uint32_t> parse_cpus(std::string_view list) {
  constexpr uint64_t kHighestCpu = 511;  // one ID_INDEX record holds all the IDs
  std::set<uint32_t> cpus;
  for (const std::string_view range : split(list, ',')) {
    const size_t dash = range.find('-');
    const uint64_t first = number(range.substr(0, dash), 0, kHighestCpu);
    const uint64_t last =
        dash == std::string_view::npos ? first : number(range.substr(dash + 1), first, kHighestCpu);
    for (uint64_t cpu = first; cpu <= last; ++cpu) cpus.insert(cpu);
  }
  if (cpus.empty()) throw UsageError("the list is empty");
  return {cpus.begin(), cpus.end()};
}

void say(const std::string& text) {
  std::fputs(fmt::format("branchline: {}\n", printable(text)).c_str(), stderr);
}

void explain_emulation() {
  if (access("/sys/bus/event_source/devices/intel_pt", F_OK) == 0) {
    say("this machine has Intel PT, but branchline cannot record from it ('perf record -e "
        "intel_pt//u' can): emulating instead; times are simulated");
  } else {
    say("this machine has no trace hardware: emulating; times are simulated");
  }
}

// Returns the status that a shell would give for the program.
int summarize(const emulate::Outcome& outcome, const std::string& path) {
  const bool killed = WIFSIGNALED(outcome.wait_status);
  const int signal = WTERMSIG(outcome.wait_status);
  if (killed)
    say(fmt::format("the program was ended by signal {} ({})", signal, strsignal(signal)));
  say(fmt::format("recorded {} instructions of {} thread{} to {} ({:.3f} MB, simulated times)",
                  outcome.instructions, outcome.threads, outcome.threads == 1 ? "" : "s",
                  path == "-" ? "standard output" : path, outcome.file_size / 1e6));
  return killed ? 128 + signal : WEXITSTATUS(outcome.wait_status);
}

}  // namespace

int record_command(Arguments arguments, Warnings& warnings) {
  emulate::FileSettings settings;
  settings.command_line = {"branchline"};
  settings.command_line.insert(settings.command_line.end(), arguments.begin(), arguments.end());
  std::unique_ptr<emulate::Protocol> protocol;
  bool emulation_requested = false;
  bool cpus_given = false;

  Options options(kUsage);
  options.flag("emulate", "run the program under QEMU, whatever the hardware", emulation_requested);
  options.value("o,output", "FILE", "the recording, or - for a pipe (default: perf.data)",
                settings.path);
  options.value("e,event", "EVENT", "intel_pt/TERMS/u (default: intel_pt//u)", [&](auto event) {
    if (protocol) throw UsageError("only one event can be recorded");
    protocol = emulate::make_intel_pt(event);
  });
  options.flag("per-thread", "a trace buffer for each thread, not each CPU", settings.per_thread);
  options.value("C,cpu", "LIST", "the simulated CPUs (default: 0-3)", [&](auto list) {
    settings.cpus = parse_cpus(list);
    cpus_given = true;
  });
  const std::vector<std::string> command = options.parse(arguments);

  if (!protocol) protocol = emulate::make_intel_pt("intel_pt//u");
  if (command.empty()) throw UsageError("no program to record");
  if (cpus_given && settings.per_thread)
    throw UsageError("--cpu and --per-thread exclude each other");
  if (!protocol->describe().timed && !settings.per_thread) {
    throw UsageError("tsc=0 needs --per-thread: only times tell a CPU's threads apart");
  }
  if (settings.path == "-" && isatty(STDOUT_FILENO) != 0) {
    throw UsageError("'-o -' would write the recording to the terminal");
  }
  if (!emulation_requested) explain_emulation();
  return summarize(emulate::record(command, settings, *protocol, warnings), settings.path);
}

}  // namespace branchline::cli
