#include "record/opener.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "perf_compat/records/attr_text.h"
#include "record/host.h"
#include "record/refusals.h"

namespace branchline::record {
namespace {

// Something in an attr that we can do without.
struct Dispensable {
  const char* name;
  void (*remove)(Attr&);
};

void drop_inherited_counts(Attr& attr) {
  if ((attr.sample_type & PERF_SAMPLE_READ) != 0) attr.inherit = 0;
}

void use_plain_weight(Attr& attr) {
  if ((attr.sample_type & PERF_SAMPLE_WEIGHT_STRUCT) != 0)
    attr.sample_type ^= PERF_SAMPLE_WEIGHT_TYPE;
}

template <uint64_t kBits>
void drop_from_branches(Attr& attr) {
  attr.branch_sample_type &= ~kBits;
}

// Newest first, with the version of Linux that brought each.
constexpr std::array<Dispensable, 13> kFeatures = {{
    {"inherit with the modifier S", drop_inherited_counts},    // 6.12
    {"branch counters", drop_from_branches<kBranchCounters>},  // 6.8
    {"PERF_FORMAT_LOST support", [](auto& attr) { attr.read_format &= ~PERF_FORMAT_LOST; }},  // 6.0
    {"remove_on_exec", [](auto& attr) { attr.remove_on_exec = 0; }},       // 5.13
    {"build_id", [](auto& attr) { attr.build_id = 0; }},                   // 5.12
    {"weight_struct", use_plain_weight},                                   // 5.12
    {"text_poke", [](auto& attr) { attr.text_poke = 0; }},                 // 5.9
    {"branch hw_index", drop_from_branches<PERF_SAMPLE_BRANCH_HW_INDEX>},  // 5.7
    {"bpf_event", [](auto& attr) { attr.bpf_event = 0; }},                 // 5.1
    {"ksymbol", [](auto& attr) { attr.ksymbol = 0; }},                     // 5.1
    {"context_switch", [](auto& attr) { attr.context_switch = 0; }},       // 4.3
    {"comm_exec", [](auto& attr) { attr.comm_exec = 0; }},                 // 3.16
    {"mmap2", [](auto& attr) { attr.mmap2 = 0; }},                         // 3.16
}};

int perf_event_open(const Attr& attr, EventTarget place, int leader, unsigned long flags) {
  alignas(Attr) auto bytes = attr.bytes();  // the kernel may write to it
  const long result =
      syscall(SYS_perf_event_open, bytes.data(), place.thread, place.cpu, leader, flags);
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

// To a name as it was written.
void add_modifier(Event& event, char letter) {
  const size_t colons = std::ranges::count(event.name, ':');
  const bool has_place =
      event.name.find('/') != std::string::npos || colons > (event.tracepoint.empty() ? 0U : 1U);
  append(event.name, "{}{}", has_place ? "" : ":", letter);
}

}  // namespace

std::string attr_text(const perf_event_attr& attr, const std::array<uint64_t, 2>& later_configs) {
  const std::string rule = fmt::format("{:-<60}\n", "");
  std::string text = rule + "perf_event_attr:\n";
  perf_compat::append_attr_lines(text, attr);
  if (const AuxAction action = aux_action(attr); action != AuxAction::kNone) {
    append(text, "  {:<32} 1\n",
           action == AuxAction::kPause    ? "aux_pause"
           : action == AuxAction::kResume ? "aux_resume"
                                          : "aux_start_paused");
  }
  for (size_t index = 0; index < later_configs.size(); ++index) {
    if (later_configs[index] == 0) continue;
    append(text, "  config{:<26} {:#x}\n", 3 + index, later_configs[index]);
  }
  return text + rule;
}

void Opener::log(const std::string& text) const {
  if (settings_.log) settings_.log(text);
}

int Opener::call_kernel(const Event& event, EventTarget place, int leader) {
  unsigned long flags = PERF_FLAG_FD_CLOEXEC;
  Descriptor cgroup;
  if (!event.cgroup.empty()) {
    cgroup = Descriptor(::open(event.cgroup.c_str(), O_RDONLY | O_CLOEXEC));
    if (!cgroup && errno == EMFILE) return -EMFILE;
    if (!cgroup) throw system_error("cannot open the cgroup " + event.cgroup);
    place.thread = cgroup.get();
    flags |= PERF_FLAG_PID_CGROUP;
  }
  const int result = perf_event_open(event.attr, place, leader, flags);
  if (!settings_.log) return result;
  const std::string text = attr_text(event.attr, event.attr.later_configs);
  if (std::exchange(last_attr_logged_, event.name + text) != event.name + text) log(text);
  log(fmt::format("sys_perf_event_open: pid {}  cpu {}  group_fd {}  flags {:#x}", place.thread,
                  place.cpu, leader, flags));
  log(result >= 0 ? fmt::format(" = {}\n", result)
                  : fmt::format("\nsys_perf_event_open failed, error {}\n", result));
  return result;
}

// The kernel does not say what it dislikes. If no removal helps, none was called for.
int Opener::open_without_new_features(Event& event, EventTarget place, int leader) {
  for (const size_t index : missing_features_) kFeatures[index].remove(event.attr);
  const Attr wanted = event.attr;
  std::set<size_t> removed;
  int result = call_kernel(event, place, leader);
  for (size_t index = 0; index < kFeatures.size() && may_be_too_new(result); ++index) {
    const auto before = event.attr.bytes();
    kFeatures[index].remove(event.attr);
    if (before == event.attr.bytes()) continue;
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

bool Opener::sample_a_clock(Event& event) {
  Attr& attr = event.attr;
  if (attr.type != PERF_TYPE_HARDWARE || attr.config != PERF_COUNT_HW_CPU_CYCLES) return false;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = settings_.is_cpu_wide() ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK;
  event.name = basic_event(attr.type, attr.config).name;
  warnings_.add(fmt::format("this machine cannot count cycles: sampling {} instead", event.name));
  if (attr.exclude_kernel != attr.exclude_user) add_modifier(event, attr.exclude_user ? 'k' : 'u');
  return true;
}

bool Opener::ask_for_less(Event& event, int error) {
  Attr& attr = event.attr;
  if (error == EMFILE) return allow_more_descriptors();
  if ((error == EACCES || error == EPERM) && !event.levels_given && !attr.exclude_kernel) {
    log("switching off the kernel's part\n");
    attr.exclude_kernel = attr.exclude_hv = 1;
    add_modifier(event, 'u');
    return true;
  }
  if (error == ENOENT || error == ENODEV || error == ENXIO) return sample_a_clock(event);
  if (error != EINVAL && error != EOPNOTSUPP) return false;
  if (event.most_precise && attr.precise_ip != 0) {
    log("decreasing precise_ip by one\n");
    --attr.precise_ip;
    return true;
  }
  // Apple's counters cannot count in guests.
  if (error == EOPNOTSUPP && !event.guests_given && !attr.exclude_guest) {
    log("switching on exclude_guest\n");
    attr.exclude_guest = 1;
    return true;
  }
  return false;
}

Descriptor Opener::open(Event& event, EventTarget place, int leader) {
  const Attr wanted = event.attr;
  for (;;) {
    const int result = open_without_new_features(event, place, leader);
    if (result >= 0 && wanted.inherit && !event.attr.inherit) {
      warnings_.add("the modifier S follows new threads and children only from Linux 6.12 on");
    }
    if (result >= 0 || result == -ESRCH) return Descriptor(result);
    if (ask_for_less(event, -result)) continue;
    const int error = -result;
    const std::string reason = explain_refusal(event, error, place.thread == -1);
    event.attr.precise_ip = wanted.precise_ip;
    event.attr.exclude_guest = wanted.exclude_guest;
    throw Refused(fmt::format("cannot record {}: {}", event.name, reason), error);
  }
}

Descriptor open_quietly(const Attr& attr, EventTarget place) {
  return Descriptor(perf_event_open(attr, place, -1, PERF_FLAG_FD_CLOEXEC));
}

int try_event(const Attr& attr, int32_t thread, int32_t cpu) {
  const Descriptor event = open_quietly(attr, {thread, cpu});
  return event ? 0 : -event.get();
}

bool may_record_cpus() { return try_event(dummy_event().attr, -1, online_cpus().front()) == 0; }

}  // namespace branchline::record
