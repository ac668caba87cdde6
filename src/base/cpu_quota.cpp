#include "base/cpu_quota.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/contents.h"
#include "base/text.h"
#include "base/text_lines.h"

namespace branchline {
namespace {

std::vector<std::string> lines_of(const std::string& path) {
  const auto contents = Contents::open(path);
  TextLines text(contents != nullptr ? contents->text() : "");
  std::vector<std::string> lines;
  for (std::string_view line; !(line = text.next()).empty();) lines.emplace_back(line);
  return lines;
}

bool lists_cpu(std::string_view controllers) {
  return std::ranges::count(split(controllers, ','), "cpu") != 0;
}

// Each line is ID:CONTROLLERS:PATH. Version 2 lists no controllers.
std::optional<std::string> own_group(const std::string& root, bool is_version_2) {
  for (const std::string& line : lines_of(root + "/proc/self/cgroup")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) return line.substr(second + 1);
  }
  return std::nullopt;
}

// Without a limit the quota reads "max" or "-1", and neither parses.
uint64_t cores_of(const std::string& folder, bool is_version_2) {
  const auto first_line = [&](const char* name) {
    const std::vector<std::string> lines = lines_of(folder + name);
    return lines.empty() ? "" : lines[0];
  };
  const std::string numbers =
      is_version_2 ? first_line("/cpu.max")
                   : first_line("/cpu.cfs_quota_us") + ' ' + first_line("/cpu.cfs_period_us");
  std::string_view rest = numbers;
  const auto time = parse_unsigned(take_word(rest));
  const uint64_t every = parse_unsigned(take_word(rest)).value_or(0);
  return time && *time != 0 && every != 0 ? (*time - 1) / every + 1 : UINT_MAX;
}

}  // namespace

std::optional<unsigned> cpu_quota(const std::string& root) {
  uint64_t cores = UINT_MAX;
  // ID PARENT DEVICE TOP FOLDER OPTIONS... - TYPE SOURCE CONTROLLERS
  for (const std::string& line : lines_of(root + "/proc/self/mountinfo")) {
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool is_version_2 = type == "cgroup2";
    if (!is_version_2 && (type != "cgroup" || !lists_cpu(fields.back()))) continue;
    // A container mounts its own group as the top. Each group above ours limits it too.
    const std::string_view top = fields[3] == "/" ? "" : fields[3];
    const std::optional<std::string> own = own_group(root, is_version_2);
    if (!own || !(*own + "/").starts_with(std::string(top) + "/")) continue;
    for (std::string below = own->substr(top.size());; below.resize(below.rfind('/'))) {
      cores =
          std::min(cores, cores_of(fmt::format("{}{}{}", root, fields[4], below), is_version_2));
      if (below.empty()) break;
    }
  }
  return cores < UINT_MAX ? std::optional<unsigned>(cores) : std::nullopt;
}

}  // namespace branchline
