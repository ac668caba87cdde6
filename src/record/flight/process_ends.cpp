#include "record/flight/process_ends.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "record/host.h"

namespace branchline::record {
namespace {

// The kernel's struct pidfd_info, as first published.
struct ProcessInfo {
  static constexpr uint64_t kHasStatus = 1 << 3;

  uint64_t mask = kHasStatus;
  uint64_t cgroup = 0;
  uint32_t ids[11] = {};
  int32_t status = 0;
};

std::optional<int> status_of_reaped(int process) {
  ProcessInfo info;
  const bool is_told = ioctl(process, _IOWR(0xff, 11, ProcessInfo), &info) == 0 &&
                       (info.mask & ProcessInfo::kHasStatus) != 0;
  return is_told ? std::optional(info.status) : std::nullopt;
}

// Those of /proc/PID/stat after the name, which may hold anything.
std::vector<std::string> stat_fields(int32_t pid) {
  const std::string text = read_text(fmt::format("/proc/{}/stat", pid));
  const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
  return {fields.begin(), fields.end()};
}

std::optional<int> status_of_zombie(int32_t pid) {
  constexpr size_t kStatusField = 49;
  const std::vector<std::string> fields = stat_fields(pid);
  if (fields.size() <= kStatusField || fields[0] != "Z") return std::nullopt;
  return parse_unsigned(fields[kStatusField]);
}

}  // namespace

ProcessEnds::ProcessEnds() : all_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!all_) throw system_error("cannot wait for processes");
}

void ProcessEnds::watch(int32_t pid) {
  Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  epoll_event wanted{.events = EPOLLIN, .data = {.fd = pid}};
  if (process && epoll_ctl(all_.get(), EPOLL_CTL_ADD, process.get(), &wanted) == 0) {
    processes_[pid] = std::move(process);
  }
}

std::vector<int32_t> ProcessEnds::ended() const {
  std::vector<epoll_event> events(processes_.size() + 1);
  const int count = epoll_wait(all_.get(), events.data(), static_cast<int>(events.size()), 0);
  events.resize(std::max(count, 0));
  std::vector<int32_t> pids;
  pids.reserve(events.size());
  for (const epoll_event& event : events) pids.push_back(int32_t{event.data.fd});
  return pids;
}

std::optional<int> ProcessEnds::take_status(int32_t pid) {
  const auto process = processes_.extract(pid);
  const auto unreaped = status_of_zombie(pid);
  const auto reaped = process ? status_of_reaped(process.mapped().get()) : std::nullopt;
  return reaped ? reaped : unreaped;
}

bool is_exiting(int32_t pid) {
  constexpr size_t kFlagsField = 6;
  constexpr uint64_t kExiting = 4;  // PF_EXITING
  const std::vector<std::string> fields = stat_fields(pid);
  return fields.size() <= kFlagsField ||
         (parse_unsigned(fields[kFlagsField]).value_or(0) & kExiting) != 0;
}

bool is_crash_of_child(int signal) {
  return signal != SIGPIPE && signal != SIGTERM && signal != SIGINT && signal != SIGHUP;
}

}  // namespace branchline::record
