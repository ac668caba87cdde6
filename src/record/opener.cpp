#include "record/opener.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "perf_compat/records/attr_text.h"
#include "record/host.h"

namespace branchline::record {
namespace {

// Something in an attr that we can do without.
struct Feature {
  const char* name;
  void (*remove)(perf_event_attr&);
};

// Newest first, with the version of Linux that brought each.
constexpr std::array<Feature, 9> kFeatures = {{
    {"PERF_FORMAT_LOST support", [](auto& attr) { attr.read_format &= ~PERF_FORMAT_LOST; }},  // 6.0
    {"remove_on_exec", [](auto& attr) { attr.remove_on_exec = 0; }},  // 5.13
    {"build_id", [](auto& attr) { attr.build_id = 0; }},              // 5.12
    {"text_poke", [](auto& attr) { attr.text_poke = 0; }},            // 5.9
    {"bpf_event", [](auto& attr) { attr.bpf_event = 0; }},            // 5.1
    {"ksymbol", [](auto& attr) { attr.ksymbol = 0; }},                // 5.1
    {"context_switch", [](auto& attr) { attr.context_switch = 0; }},  // 4.3
    {"comm_exec", [](auto& attr) { attr.comm_exec = 0; }},            // 3.16
    {"mmap2", [](auto& attr) { attr.mmap2 = 0; }},                    // 3.16
}};

int perf_event_open(perf_event_attr attr, EventTarget place, int leader) {
  const long result =
      syscall(SYS_perf_event_open, &attr, place.thread, place.cpu, leader, PERF_FLAG_FD_CLOEXEC);
  return result >= 0 ? static_cast<int>(result) : -errno;
}

// A kernel says one of these of a bit that it does not know.
bool may_be_too_new(int result) { return result == -EINVAL || result == -E2BIG; }

// Each thread on each CPU takes a descriptor. The command was forked before, and keeps its limit.
bool allow_more_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return false;
  limit.rlim_cur = limit.rlim_max;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

std::string explain_permission(const Event& event, bool cpu_wide) {
  const int64_t paranoia = perf_setting("paranoid");
  const int needed = cpu_wide ? 0 : !event.attr.exclude_kernel ? 1 : 2;
  if (paranoia <= needed || geteuid() == 0) {
    return "permission denied: the process may be another user's, or a container or a security "
           "policy may forbid perf_event_open";
  }
  return fmt::format(
      "permission denied: kernel.perf_event_paranoid is {}; run 'sysctl "
      "kernel.perf_event_paranoid={}' as root, or give the recorder CAP_PERFMON",
      paranoia, needed);
}

}  // namespace

std::string attr_text(const perf_event_attr& attr) {
  const std::string rule = fmt::format("{:-<60}\n", "");
  std::string text = rule + "perf_event_attr:\n";
  perf_compat::append_attr_lines(text, attr);
  if (const AuxAction action = aux_action(attr); action != AuxAction::kNone) {
    append(text, "  {:<32} 1\n",
           action == AuxAction::kPause    ? "aux_pause"
           : action == AuxAction::kResume ? "aux_resume"
                                          : "aux_start_paused");
  }
  return text + rule;
}

void Opener::log(const std::string& text) const {
  if (settings_.log) settings_.log(text);
}

int Opener::call_kernel(const Event& event, EventTarget place, int leader) {
  const int result = perf_event_open(event.attr, place, leader);
  if (!settings_.log) return result;
  const std::string text = attr_text(event.attr);
  if (std::exchange(last_attr_logged_, event.name + text) != event.name + text) log(text);
  log(fmt::format("sys_perf_event_open: pid {}  cpu {}  group_fd {}  flags {:#x}", place.thread,
                  place.cpu, leader, PERF_FLAG_FD_CLOEXEC));
  log(result >= 0 ? fmt::format(" = {}\n", result)
                  : fmt::format("\nsys_perf_event_open failed, error {}\n", result));
  return result;
}

// The kernel does not say what it dislikes. If no removal helps, none was called for.
int Opener::open_without_new_features(Event& event, EventTarget place, int leader) {
  for (const size_t index : missing_features_) kFeatures[index].remove(event.attr);
  const perf_event_attr wanted = event.attr;
  std::set<size_t> removed;
  int result = call_kernel(event, place, leader);
  for (size_t index = 0; index < kFeatures.size() && may_be_too_new(result); ++index) {
    const perf_event_attr before = event.attr;
    kFeatures[index].remove(event.attr);
    if (std::memcmp(&before, &event.attr, sizeof before) == 0) continue;
    log(fmt::format("switching off {}\n", kFeatures[index].name));
    removed.insert(index);
    result = call_kernel(event, place, leader);
  }
  if (may_be_too_new(result)) {
    event.attr = wanted;
  } else {
    missing_features_.merge(removed);
  }
  return result;
}

bool Opener::ask_for_less(Event& event, int error) {
  perf_event_attr& attr = event.attr;
  if (error == EMFILE) return allow_more_descriptors();
  if ((error == EACCES || error == EPERM) && !event.levels_given && !attr.exclude_kernel) {
    log("switching off the kernel's part\n");
    attr.exclude_kernel = attr.exclude_hv = 1;
    event.name +=
        event.name.ends_with('/') || event.name.find(':') != std::string::npos ? "u" : ":u";
    return true;
  }
  if ((error == EINVAL || error == EOPNOTSUPP) && attr.exclude_guest) {
    log("switching off exclude_guest\n");  // which only some PMUs can do
    attr.exclude_guest = 0;
    return true;
  }
  if ((error == ENOENT || error == ENODEV || error == ENXIO) && attr.type == PERF_TYPE_HARDWARE &&
      attr.config == PERF_COUNT_HW_CPU_CYCLES) {
    warnings_.add("this machine cannot count cycles: sampling cpu-clock instead");
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_CPU_CLOCK;
    attr.precise_ip = 0;
    event.name = attr.exclude_kernel ? "cpu-clock:u" : "cpu-clock";
    return true;
  }
  return false;
}

Descriptor Opener::open(Event& event, EventTarget place, int leader) {
  for (;;) {
    const int result = open_without_new_features(event, place, leader);
    if (result >= 0 || result == -ESRCH) return Descriptor(result);
    if (!ask_for_less(event, -result)) {
      throw Error("cannot record {}: {}", event.name,
                  explain_refusal(event, -result, place.thread == -1));
    }
  }
}

int try_event(const perf_event_attr& attr, int32_t thread, int32_t cpu) {
  const Descriptor event(perf_event_open(attr, {thread, cpu}, -1));
  return event ? 0 : -event.get();
}

bool may_record_cpus() { return try_event(dummy_event(true).attr, -1, online_cpus().front()) == 0; }

std::string explain_refusal(const Event& event, int error, bool cpu_wide) {
  switch (error) {
    case EACCES:
    case EPERM: return explain_permission(event, cpu_wide);
    case ENOENT:
    case ENODEV:
    case ENXIO: return "this machine has no such counter (virtual machines often have none)";
    case ENOSYS: return "this kernel has no perf_event_open";
    case EBUSY: return "another recorder is using the hardware";
    case ENOSPC: return "the processor's breakpoint registers are all in use";
    case EMFILE: return "too many open files: raise RLIMIT_NOFILE with 'ulimit -n'";
    default: break;
  }
  const char* hint = "the hardware may lack a term or a modifier, or be unable to sample";
  if (event.attr.aux_sample_size != 0) hint = "samples of trace need Intel PT and Linux 5.5";
  if (aux_action(event.attr) != AuxAction::kNone) {
    hint = "aux-action needs Linux 6.13, and hardware that can pause";
  }
  return fmt::format("the kernel refuses it ({}): {}", std::strerror(error), hint);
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
