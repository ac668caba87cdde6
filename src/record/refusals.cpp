#include "record/refusals.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "record/hardware.h"
#include "record/host.h"

namespace branchline::record {
namespace {

// What, besides samples in the kernel, the kernel treats as a look into itself. Null if nothing.
const char* reveals_kernel(const Event& event) {
  const uint64_t branches = event.attr.branch_sample_type;
  if (event.pmu && find_hardware(*event.pmu) == &kIntelBts) {
    return "BTS shows kernel addresses even for user space";
  }
  if (event.term("pa_enable") != 0 || (event.attr.sample_type & PERF_SAMPLE_PHYS_ADDR) != 0) {
    return "it asks for physical addresses";
  }
  if (event.term("pct_enable") != 0) return "it asks for the physical counter";
  if ((branches & (PERF_SAMPLE_BRANCH_KERNEL | PERF_SAMPLE_BRANCH_HV)) != 0) {
    return "it asks for the kernel's branches";
  }
  return nullptr;
}

std::string explain_permission(const Event& event, bool cpu_wide) {
  const int64_t paranoia = perf_setting("paranoid");
  const int needed = paranoia_allowing(event, cpu_wide);
  if (paranoia <= needed || may_monitor()) {
    return "permission denied: the process may be another user's, or a container or a security "
           "policy may forbid perf_event_open";
  }
  const char* reason = needed == 1 ? reveals_kernel(event) : nullptr;
  return fmt::format(
      "permission denied: kernel.perf_event_paranoid is {}{}{}; run 'sysctl "
      "kernel.perf_event_paranoid={}' as root, or give the recorder CAP_PERFMON",
      paranoia, reason != nullptr ? ", and " : "", reason != nullptr ? reason : "", needed);
}

const char* likely_cause(const Event& event, int error) {
  const Attr& attr = event.attr;
  if (error == E2BIG) return "terms in config3 need Linux 6.3, and those in config4 a later one";
  if (aux_action(attr) != AuxAction::kNone) {
    return "aux-action needs Linux 6.13, and hardware that can pause";
  }
  if (attr.aux_sample_size != 0) return "samples of trace need Intel PT and Linux 5.5";
  if (attr.aux_output) return "aux-output needs Intel PT, and cores that can write PEBS into it";
  if ((attr.sample_type & PERF_SAMPLE_BRANCH_STACK) != 0) {
    return "branch stacks need a hardware event, and cores that keep those last branches";
  }
  if (attr.precise_ip != 0 && !event.most_precise) {
    return "the counter may be less precise; the modifier P takes the best that it has";
  }
  return "the hardware may lack a term or a modifier, or be unable to sample";
}

}  // namespace

int paranoia_allowing(const Event& event, bool cpu_wide) {
  // Those of system calls are open to a thread's owner.
  const bool is_open = event.tracepoint.find("syscalls/") != std::string::npos && !cpu_wide;
  if (!event.tracepoint.empty() && !is_open) return -1;
  if (cpu_wide) return 0;
  return !event.attr.exclude_kernel || reveals_kernel(event) != nullptr ? 1 : 2;
}

bool has_capability(int number) {
  const std::string status = read_text(procfs_path("self/status"));
  // Those of a user namespace count for nothing here.
  const std::string users = read_text(procfs_path("self/uid_map"));
  return (users.empty() || users.ends_with(" 4294967295")) &&
         (parse_unsigned(field_of(status, "CapEff"), 16).value_or(0) >> number & 1) != 0;
}

bool may_monitor() { return has_capability(CAP_PERFMON) || has_capability(CAP_SYS_ADMIN); }

std::string explain_refusal(const Event& event, int error, bool cpu_wide) {
  switch (error) {
    case EACCES:
    case EPERM: return explain_permission(event, cpu_wide);
    case ENOENT:
    case ENODEV:
    case ENXIO: return "this machine has no such counter (virtual machines often have none)";
    case ENOSYS: return "this kernel has no perf_event_open";
    case EBUSY:
      return "another recorder is using the hardware, or the last branches, which it may exclude";
    case ENOSPC: return "the processor's breakpoint registers are all in use";
    case EMFILE: return "too many open files: raise RLIMIT_NOFILE with 'ulimit -n'";
    default: break;
  }
  return fmt::format("the kernel refuses it ({}): {}", std::strerror(error),
                     likely_cause(event, error));
}

std::string describe_memory_limits() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return fmt::format(
      "a user may lock {} KiB for each CPU (kernel.perf_event_mlock_kb) and {} more "
      "(RLIMIT_MEMLOCK)",
      perf_setting("mlock_kb"),
      limit.rlim_cur == RLIM_INFINITY ? "any amount" : fmt::format("{} KiB", limit.rlim_cur >> 10));
}

}  // namespace branchline::record
