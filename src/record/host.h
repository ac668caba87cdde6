#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perfdata/preamble.h"

// What /proc and /sys say about this machine.
namespace branchline::record {

// Empty if it cannot be read.
std::string read_file(const std::string& path);
// The same without the space around it.
std::string read_text(const std::string& path);
// In order. Empty if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);
// The entries of a folder of /proc that are numbers.
std::vector<int32_t> list_ids(const std::string& path);

// As with perf, the variable SYSFS_PATH replaces /sys. PROCFS_PATH replaces /proc, for what it says
// about the machine and about this process.
std::string sysfs_path(std::string_view below);
std::string procfs_path(std::string_view below);

struct Mount {
  std::string path;
  std::string type;
  std::string options;
};
std::vector<Mount> read_mounts();

// Whether this process sees other process IDs than the machine's, as in a container.
bool in_pid_namespace();

// "0-3,8" as numbers in rising order. Throws UsageError.
std::vector<int32_t> parse_cpus(std::string_view list);
std::vector<int32_t> online_cpus();

// MIDR_EL1 in hexadecimal, which tells the kind of an Arm core. Empty on other processors.
std::string arm_core_id(int32_t cpu);

uint64_t page_size();
// One of /proc/sys/kernel/perf_event_*, or 0.
int64_t perf_setting(std::string_view name);
// The value of the first "KEY: value" line in a file's text.
std::string_view field_of(std::string_view text, std::string_view key);

perfdata::MachineDescription describe_host();

}  // namespace branchline::record
