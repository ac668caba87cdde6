#include "record/doctor/doctor.h"

#include <fmt/ranges.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

#include <vector>

#include "base/text.h"
#include "emulate/recorder.h"
#include "record/doctor/trials.h"
#include "record/host.h"
#include "record/listing.h"
#include "record/obstacles.h"
#include "record/refusals.h"
#include "record/surroundings.h"

namespace branchline::record::doctor {
namespace {

std::string describe_machine() {
  const perfdata::MachineDescription host = describe_host();
  std::string out = fmt::format("branchline version {}\n\nMachine\n", BRANCHLINE_VERSION);
  const auto row = [&](std::string_view name, const std::string& value) {
    append(out, "  {:<16}{}\n", name, value.empty() ? "none" : printable(value));
  };
  row("processor",
      fmt::format("{} ({}), {} online", host.cpu.empty() ? host.architecture : host.cpu, host.cpuid,
                  host.cpus_online));
  row("hypervisor", find_hypervisor());
  row("kernel", kernel_release() + (KernelConfig().is_known() ? "" : ", of unknown configuration"));
  row("container", find_container());
  row("seccomp", has_seccomp_filter() ? "a filter" : "");
  row("user", fmt::format("{}, {} CAP_PERFMON", geteuid(), may_monitor() ? "with" : "without"));
  row("permission", fmt::format("kernel.perf_event_paranoid is {}", perf_setting("paranoid")));
  row("locked memory", describe_memory_limits());
  return out;
}

// What does not prevent tracing, but makes it worse.
std::vector<Obstacle> find_hindrances() {
  std::vector<Obstacle> found;
  const int64_t paranoia = perf_setting("paranoid");
  if (paranoia > 0 && !may_monitor()) {
    found.push_back({paranoia > 1 ? "this user can record neither the kernel nor whole CPUs"
                                  : "this user cannot record whole CPUs",
                     "run 'sysctl kernel.perf_event_paranoid=0' as root"});
  }
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const uint64_t cpus = online_cpus().size();
  const uint64_t wanted = cpus * (default_ring_bytes() >> 10);
  const uint64_t granted = cpus * perf_setting("mlock_kb");
  if (paranoia >= 0 && !has_capability(CAP_IPC_LOCK) && granted + (limit.rlim_cur >> 10) < wanted) {
    found.push_back(
        {fmt::format(
             "the rings will be shrunk, which loses trace sooner: they want {} KiB, and this "
             "user may lock {}",
             wanted, granted + (limit.rlim_cur >> 10)),
         fmt::format("run 'sysctl kernel.perf_event_mlock_kb={}' as root, or 'ulimit -l {}'",
                     wanted / cpus, wanted - granted)});
  }
  if (Pmu::find(kCoreSight.pmu) && KernelConfig().option("PID_IN_CONTEXTIDR") == 'n') {
    found.push_back({"CoreSight's trace does not name the thread that ran",
                     "record with --per-thread, or use a kernel with CONFIG_PID_IN_CONTEXTIDR"});
  } else if (Pmu::find(kCoreSight.pmu) && in_pid_namespace()) {
    found.push_back({"in a PID namespace, CoreSight's trace does not name the thread that ran",
                     "record with --per-thread, or start the container with --pid host"});
  }
  return found;
}

std::string describe_hindrances() {
  std::string out;
  for (const auto& [cause, fix] : find_hindrances()) append(out, "  {}\n    fix: {}\n", cause, fix);
  return out.empty() ? out : "\nLimits\n" + out;
}

std::string describe_trial(const Trial& trial) {
  std::string out =
      fmt::format("    {:<14}{}: {}\n", trial.mode, trial.passed ? "ok" : "FAILED", trial.finding);
  if (trial.passed) return out;
  for (const std::string_view line : split(trial.transcript, '\n')) {
    append(out, "      {}\n", printable(line));
  }
  return out;
}

}  // namespace

bool examine(const std::string& keep, const std::function<void(const std::string&)>& print) {
  print(describe_machine() + "\n" + list_trace_hardware() + describe_hindrances());
  const Trials trials(keep);
  print("\nTrials, which record a known program and count what is decoded\n");
  std::vector<std::string_view> working;
  std::vector<std::string_view> failing;
  for (const TraceHardware* hardware : kHardware) {
    if (find_obstacle(*hardware)) continue;
    print(fmt::format("  {}\n", hardware->pmu));
    bool passed = true;
    for (const Trial& trial : trials.run(*hardware)) {
      print(describe_trial(trial));
      passed = passed && trial.passed;
    }
    (passed ? working : failing).push_back(hardware->title);
  }
  const bool has_qemu = emulate::find_qemu(describe_host().architecture).has_value();
  print("  emulation\n");
  print(has_qemu ? describe_trial(trials.run_emulated())
                 : "    not available: install the package qemu-user\n");

  if (!failing.empty()) {
    print(fmt::format("\nRecording with {} FAILED. Please file this report as a bug.\n",
                      fmt::join(failing, " and ")));
  } else if (working.empty()) {
    print("\nThis machine cannot trace with hardware, for the reasons above.\n");
  } else {
    print(fmt::format("\nThis machine can trace, with {}.\n", fmt::join(working, " and ")));
  }
  return failing.empty() && !working.empty();
}

}  // namespace branchline::record::doctor
