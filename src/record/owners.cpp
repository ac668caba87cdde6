#include "record/owners.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "record/host.h"

namespace branchline::record {
namespace {

// The controller perf_event is in the unified hierarchy unless an older one has taken it.
std::string cgroup_root() {
  std::string unified;
  for (const Mount& mount : read_mounts()) {
    const auto options = split(mount.options, ',');
    if (mount.type == "cgroup" && std::ranges::find(options, "perf_event") != options.end()) {
      return mount.path;
    }
    if (mount.type == "cgroup2" && unified.empty()) unified = mount.path;
  }
  if (unified.empty()) throw Error("-G: no hierarchy of cgroups with perf_event is mounted");
  return unified;
}

}  // namespace

std::vector<int32_t> processes_of_user(const std::string& user) {
  const passwd* entry = getpwnam(user.c_str());
  const auto id = entry != nullptr ? entry->pw_uid : parse_unsigned(user);
  if (!id) throw UsageError("there is no user {}", user);
  std::vector<int32_t> processes = list_ids("/proc");
  std::erase_if(processes, [&](int32_t process) {
    struct stat status{};
    // Unlike the folder, this file is root's if its user may not look into the process.
    return stat(fmt::format("/proc/{}/maps", process).c_str(), &status) != 0 ||
           status.st_uid != *id || process == getpid();
  });
  if (processes.empty()) throw Error("the user {} has no process", user);
  return processes;
}

void assign_cgroups(std::vector<Event>& events, const std::vector<std::string>& names) {
  if (names.empty()) return;
  if (names.size() > events.back().position) throw UsageError("-G: more cgroups than events");
  const std::string root = cgroup_root();
  for (Event& event : events) {
    const size_t index = names.size() == 1 ? 0 : event.position - 1;
    if (index >= names.size() || names[index].empty()) continue;
    event.cgroup = fmt::format("{}/{}", root, names[index]);
    if (access(event.cgroup.c_str(), F_OK) != 0) {
      throw Error("there is no cgroup {} in {}", names[index], root);
    }
  }
}

}  // namespace branchline::record
