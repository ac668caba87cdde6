#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "emulate/recorder.h"

namespace branchline::cli {
namespace {

constexpr const char* kUsage =
    "usage: branchline record [OPTIONS] -- PROGRAM [ARGUMENTS]\n\n"
    "Runs a program under QEMU and writes every branch it takes: as Intel PT for x86-64, and as\n"
    "CoreSight ETMv4 for AArch64.\n"
    "Terms of intel_pt: cyc, cyc_thresh=N, mtc=0, mtc_period=N, noretcomp, psb_period=N, tsc=0.\n"
    "Terms of cs_etm: contextid, cycacc, retstack, timestamp, @SINK.";

constexpr uint32_t kHighestCpu = 511;  // one ID_INDEX record holds all the IDs

void explain_emulation() {
  if (access("/sys/bus/event_source/devices/intel_pt", F_OK) == 0) {
    print_message(
        "this machine has Intel PT, but branchline cannot record from it ('perf record -e "
        "intel_pt//u' can): emulating instead; times are simulated");
  } else {
    print_message("this machine has no trace hardware: emulating; times are simulated");
  }
}

// Returns the status that a shell would give for the program.
int summarize(const emulate::Outcome& outcome, const std::string& path) {
  const bool killed = WIFSIGNALED(outcome.wait_status);
  const int signal = WTERMSIG(outcome.wait_status);
  if (killed)
    print_message(
        fmt::format("the program was ended by signal {} ({})", signal, strsignal(signal)));
  print_message(
      fmt::format("recorded {} instructions of {} thread{} to {} ({:.3f} MB, simulated times)",
                  outcome.instructions, outcome.threads, outcome.threads == 1 ? "" : "s",
                  path == "-" ? "standard output" : path, outcome.file_size / 1e6));
  return killed ? 128 + signal : WEXITSTATUS(outcome.wait_status);
}

}  // namespace

int record_command(Arguments arguments, Warnings& warnings) {
  emulate::Request request;
  emulate::FileSettings& settings = request.file;
  settings.command_line = {"branchline"};
  settings.command_line.insert(settings.command_line.end(), arguments.begin(), arguments.end());
  bool emulation_requested = false;

  Options options(kUsage);
  options.flag("emulate", "run the program under QEMU, whatever the hardware", emulation_requested);
  options.value("o,output", "FILE", "the recording, or - for a pipe (default: perf.data)",
                settings.path);
  options.value("e,event", "EVENT", "intel_pt/TERMS/u or cs_etm/TERMS/u (default: by the program)",
                [&](auto event) {
                  if (!request.event.empty()) throw UsageError("only one event can be recorded");
                  request.event = event;
                });
  options.flag("per-thread", "a trace buffer for each thread, not each CPU", settings.per_thread);
  options.value("C,cpu", "LIST", "the simulated CPUs (default: 0-3)", [&](auto list) {
    settings.cpus = cpu_list(list, kHighestCpu);
    request.cpus_given = true;
  });
  options.value("sysroot", "DIR", "the loader and libraries of an emulated program",
                request.sysroot);
  request.command = options.parse(arguments);

  if (request.command.empty()) throw UsageError("no program to record");
  if (request.cpus_given && settings.per_thread)
    throw UsageError("--cpu and --per-thread exclude each other");
  if (settings.path == "-" && isatty(STDOUT_FILENO) != 0) {
    throw UsageError("'-o -' would write the recording to the terminal");
  }
  if (!emulation_requested) explain_emulation();
  return summarize(emulate::record(request, warnings), settings.path);
}

}  // namespace branchline::cli
