#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perfdata/preamble.h"

// What /proc and /sys say about this machine.
namespace branchline::record {

// A file's text without the space around it. Empty if it cannot be read.
std::string read_text(const std::string& path);
// In order. Empty if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);
// The entries of a folder of /proc that are numbers.
std::vector<int32_t> list_ids(const std::string& path);

// As with perf, the variable SYSFS_PATH replaces /sys.
std::string sysfs_path(std::string_view below);

// "0-3,8" as numbers in rising order. Throws UsageError.
std::vector<int32_t> parse_cpus(std::string_view list);
std::vector<int32_t> online_cpus();

uint64_t page_size();
// One of /proc/sys/kernel/perf_event_*, or 0.
int64_t perf_setting(std::string_view name);
// The value of the first "KEY: value" line in a file's text.
std::string_view field_of(std::string_view text, std::string_view key);

perfdata::MachineDescription describe_host();

}  // namespace branchline::record
