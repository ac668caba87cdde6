#include "record/obstacles.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>

#include "base/text.h"
#include "record/host.h"
#include "record/opener.h"
#include "record/refusals.h"
#include "record/surroundings.h"

namespace branchline::record {
namespace {

struct Driver {
  const char* option;
  const char* module;
};

constexpr Driver kTraceUnitDrivers[] = {{"CORESIGHT", "coresight"},
                                        {"CORESIGHT_SOURCE_ETM4X", "coresight_etm4x"}};
constexpr Driver kSinkDrivers[] = {{"CORESIGHT_LINK_AND_SINK_TMC", "coresight_tmc"},
                                   {"CORESIGHT_TRBE", "coresight_trbe"}};
constexpr Driver kSpeDrivers[] = {{"ARM_SPE_PMU", "arm_spe_pmu"}};

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::optional<Obstacle> find_missing_driver(std::span<const Driver> drivers) {
  const KernelConfig config;
  std::string options;
  std::string modules;
  for (const auto [option, module] : drivers) {
    const std::optional<char> built = config.option(option);
    if (built == 'n') append(options, " CONFIG_{}", option);
    if (built != 'y' && built != 'n' && !exists(sysfs_path("module/") + module)) {
      append(modules, " {}", module);
    }
  }
  if (!modules.empty()) return {{"its driver is not loaded", "run 'modprobe -a" + modules + "'"}};
  if (options.empty()) return std::nullopt;
  return {{"the kernel was built without its driver", "use a kernel with" + options}};
}

Obstacle why_no_intel(const TraceHardware& hardware) {
  const bool is_pt = &hardware == &kIntelPt;
  if (has_cpu_flag(is_pt ? "intel_pt" : "bts")) {
    if (KernelConfig().option("CPU_SUP_INTEL") == 'n') {
      return {"the kernel was built without its driver", "use a kernel with CONFIG_CPU_SUP_INTEL"};
    }
    const std::string meltdown =
        read_text(sysfs_path("devices/system/cpu/vulnerabilities/meltdown"));
    if (!is_pt && meltdown.ends_with("PTI")) {
      return {"the kernel leaves it off while it isolates page tables", "boot with nopti"};
    }
    return {"the processor has it, but the kernel has not enabled it",
            "see dmesg; if the firmware's debugger holds it, turn that off"};
  }
  const std::string hypervisor = find_hypervisor();
  if (hypervisor.empty()) return {"this processor lacks it"};
  return {fmt::format("the hypervisor ({}) does not pass it on", hypervisor),
          is_pt ? "use a bare-metal machine; or on a KVM host, load kvm_intel with pt_mode=1 and "
                  "start the guest with -cpu host,+intel-pt"
                : "use a bare-metal machine"};
}

Obstacle why_no_arm(const TraceHardware& hardware) {
  if (const std::string hypervisor = find_hypervisor(); !hypervisor.empty()) {
    return {fmt::format("the hypervisor ({}) does not pass it on", hypervisor),
            "use a bare-metal machine"};
  }
  const bool is_spe = &hardware == &kArmSpe;
  if (auto missing =
          is_spe ? find_missing_driver(kSpeDrivers) : find_missing_driver(kTraceUnitDrivers)) {
    return *missing;
  }
  if (is_spe &&
      read_text(sysfs_path("devices/system/cpu/vulnerabilities/meltdown")).ends_with("PTI")) {
    return {"the kernel leaves it off while it isolates page tables", "boot with kpti=off"};
  }
  return {"the driver has found none: the processor lacks it, or the firmware does not describe it",
          "see dmesg, and enable it in the firmware's setup or the device tree"};
}

Obstacle why_absent(const TraceHardware& hardware) {
  const std::string cpuinfo = read_text(procfs_path("cpuinfo"));
  const std::string_view vendor = field_of(cpuinfo, "vendor_id");
  const bool is_arms = &hardware == &kCoreSight || &hardware == &kArmSpe;
  if (is_arms && field_of(cpuinfo, "CPU implementer").empty()) {
    return {"this is not an Arm processor"};
  }
  if (!is_arms && vendor != "GenuineIntel") return {"this is not an Intel processor"};
  if (!exists(procfs_path("sys/kernel/perf_event_paranoid"))) {
    return {"the kernel has no perf events", "use a kernel with CONFIG_PERF_EVENTS"};
  }
  if (Pmu::all().empty()) {
    return {"/sys/bus/event_source shows no PMU at all", "mount sysfs, in a container too"};
  }
  return is_arms ? why_no_arm(hardware) : why_no_intel(hardware);
}

// The PMU appears with the driver's core, whether or not that has found anything.
std::optional<Obstacle> find_gap_in_coresight(const Pmu& pmu) {
  const auto is_unit = [](const std::string& name) { return name.starts_with("cpu"); };
  if (std::ranges::none_of(pmu.list(""), is_unit)) return why_no_arm(kCoreSight);
  if (!pmu.list("sinks").empty()) return std::nullopt;
  const std::optional<Obstacle> missing = find_missing_driver(kSinkDrivers);
  return {{"there is no sink for the trace",
           missing ? missing->fix : "have the firmware describe an ETR or TRBE"}};
}

}  // namespace

std::optional<Obstacle> why_refused(Event event) {
  event.attr.disabled = event.attr.exclude_kernel = event.attr.exclude_hv = 1;
  const int error = try_event(event.attr, 0, -1);
  if (error == 0) return std::nullopt;
  const int needed = paranoia_allowing(event, false);
  const int64_t paranoia = perf_setting("paranoid");
  const bool is_denied = error == EPERM || error == EACCES;
  if (is_denied && paranoia > needed && !may_monitor()) {
    return {{fmt::format("permission denied: kernel.perf_event_paranoid is {}", paranoia),
             fmt::format("run 'sysctl kernel.perf_event_paranoid={}' as root, or give the recorder "
                         "CAP_PERFMON",
                         needed)}};
  }
  if ((is_denied || error == ENOSYS) && has_seccomp_filter()) {
    return {{"permission denied: a seccomp filter forbids perf_event_open",
             "start the container with --cap-add PERFMON, or allow the call in its profile"}};
  }
  if (is_denied) {
    return {{"permission denied by a security module",
             "look for perf_event in the log of SELinux or AppArmor"}};
  }
  return {{explain_refusal(event, error, false)}};
}

std::optional<Obstacle> find_obstacle(const TraceHardware& hardware) {
  const std::optional<Pmu> pmu = Pmu::find(hardware.pmu);
  if (!pmu) return why_absent(hardware);
  if (&hardware == &kCoreSight) {
    if (auto gap = find_gap_in_coresight(*pmu)) return gap;
  }
  Event event = basic_event(pmu->type(), 0);
  event.pmu = pmu;
  return why_refused(event);
}

}  // namespace branchline::record
