#include "record/thread_layout.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "record/host.h"

namespace branchline::record {
namespace {

// The same for all the CPUs that one thread serves.
std::string group_of(int32_t cpu, std::string_view kind) {
  const std::string folder = sysfs_path(fmt::format("devices/system/cpu/cpu{}", cpu));
  if (kind == "core") return read_text(folder + "/topology/thread_siblings_list");
  if (kind == "package") return read_text(folder + "/topology/physical_package_id");
  if (kind != "numa") return std::to_string(cpu);
  for (const std::string& entry : list_folder(folder)) {
    if (entry.starts_with("node")) return entry;
  }
  return {};
}

// A thread that was bound to one busy core would hold up all the others.
std::vector<ThreadCpus> by_topology(std::string_view kind) {
  std::map<std::string, ThreadCpus> groups;
  for (const int32_t cpu : online_cpus()) {
    ThreadCpus& group = groups[group_of(cpu, kind)];
    group.rings.push_back(cpu);
    if (kind == "package" || kind == "numa") group.affinity.push_back(cpu);
  }
  std::vector<ThreadCpus> layout;
  layout.reserve(groups.size());
  for (auto& [name, group] : groups) layout.push_back(std::move(group));
  return layout;
}

std::vector<int32_t> take_cpus(std::string_view list, std::set<int32_t>& taken) {
  const std::vector<int32_t> online = online_cpus();
  std::vector<int32_t> cpus = parse_cpus(list);
  std::erase_if(cpus, [&](int32_t cpu) { return !std::ranges::binary_search(online, cpu); });
  if (cpus.empty()) throw UsageError("none of the CPUs {} is online", list);
  for (const int32_t cpu : cpus) {
    if (!taken.insert(cpu).second) throw UsageError("CPU {} is named for two threads", cpu);
  }
  return cpus;
}

}  // namespace

std::vector<ThreadCpus> parse_thread_layout(std::string_view text) {
  if (text.empty() || text == "cpu" || text == "core" || text == "package" || text == "numa") {
    return by_topology(text);
  }
  const auto refusal = [] {
    return UsageError("write cpu, core, package or numa, or lists of CPUs as in 0-3/3:4-7/7");
  };
  std::vector<ThreadCpus> layout;
  std::set<int32_t> served;
  std::set<int32_t> used;
  for (const std::string_view thread : split(text, ':')) {
    const auto lists = split(thread, '/');
    if (lists.size() != 2) throw refusal();
    layout.push_back({take_cpus(lists[0], served), take_cpus(lists[1], used)});
  }
  if (layout.empty()) throw refusal();
  return layout;
}

}  // namespace branchline::record
