#include "record/host.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/option_values.h"
#include "base/text.h"
#include "record/pmu.h"

namespace branchline::record {
namespace {

std::string cpu_identity(std::string_view cpuinfo) {
  if (const auto vendor = field_of(cpuinfo, "vendor_id"); !vendor.empty()) {
    return fmt::format("{},{},{},{}", vendor, field_of(cpuinfo, "cpu family"),
                       field_of(cpuinfo, "model"), field_of(cpuinfo, "stepping"));
  }
  return arm_core_id(0);
}

}  // namespace

std::string read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  char piece[1 << 14];
  for (ssize_t size = 0; (size = read(file.get(), piece, sizeof piece)) > 0;) {
    text.append(piece, size);
  }
  return text;
}

std::string read_text(const std::string& path) { return std::string(trim(read_file(path))); }

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  DIR* folder = opendir(path.c_str());
  if (folder == nullptr) return names;
  while (const dirent* entry = readdir(folder)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(folder);
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<int32_t> list_ids(const std::string& path) {
  std::set<int32_t> ids;
  for (const std::string& name : list_folder(path)) {
    if (const auto id = parse_unsigned(name)) ids.insert(*id);
  }
  return {ids.begin(), ids.end()};
}

std::string sysfs_path(std::string_view below) {
  const char* root = std::getenv("SYSFS_PATH");
  return fmt::format("{}/{}", root != nullptr ? root : "/sys", below);
}

std::string procfs_path(std::string_view below) {
  const char* root = std::getenv("PROCFS_PATH");
  return fmt::format("{}/{}", root != nullptr ? root : "/proc", below);
}

std::vector<Mount> read_mounts() {
  std::vector<Mount> mounts;
  const std::string table = read_text(procfs_path("mounts"));
  for (const std::string_view line : split(table, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < 4) continue;
    mounts.push_back({std::string(fields[1]), std::string(fields[2]), std::string(fields[3])});
  }
  return mounts;
}

bool in_pid_namespace() {
  constexpr std::string_view kFirstNamespace = "pid:[4026531836]";  // the same on every machine
  char name[64];
  const ssize_t size = readlink(procfs_path("self/ns/pid").c_str(), name, sizeof name);
  return size > 0 && std::string_view(name, size) != kFirstNamespace;
}

std::vector<int32_t> parse_cpus(std::string_view list) {
  constexpr int32_t kHighestCpu = 8191;  // Linux's own limit
  return number_list(list, kHighestCpu);
}

std::vector<int32_t> online_cpus() {
  const std::string list = read_text(sysfs_path("devices/system/cpu/online"));
  return parse_cpus(list.empty() ? fmt::format("0-{}", sysconf(_SC_NPROCESSORS_ONLN) - 1) : list);
}

std::string arm_core_id(int32_t cpu) {
  return read_text(
      sysfs_path(fmt::format("devices/system/cpu/cpu{}/regs/identification/midr_el1", cpu)));
}

uint64_t page_size() { return sysconf(_SC_PAGESIZE); }

int64_t perf_setting(std::string_view name) {
  const std::string text = read_text(procfs_path(fmt::format("sys/kernel/perf_event_{}", name)));
  return std::strtoll(text.c_str(), nullptr, 10);
}

std::string_view field_of(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos && trim(line.substr(0, colon)) == key) {
      return trim(line.substr(colon + 1));
    }
  }
  return {};
}

perfdata::MachineDescription describe_host() {
  utsname host{};
  uname(&host);
  const std::string cpuinfo = read_text(procfs_path("cpuinfo"));
  const std::vector<int32_t> online = online_cpus();
  const auto available = std::max<int64_t>(sysconf(_SC_NPROCESSORS_CONF), online.back() + 1);
  perfdata::MachineDescription machine{.architecture = host.machine,
                                       .cpu = std::string(field_of(cpuinfo, "model name")),
                                       .cpuid = cpu_identity(cpuinfo),
                                       .cpus_available = static_cast<uint32_t>(available),
                                       .cpus_online = static_cast<uint32_t>(online.size())};
  for (const Pmu& pmu : Pmu::all()) machine.pmus[pmu.type()] = pmu.name();
  return machine;
}

}  // namespace branchline::record
