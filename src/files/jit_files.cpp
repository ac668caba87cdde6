#include "files/jit_files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <optional>
#include <sstream>

#include "base/file_dates.h"
#include "perfdata/cursor.h"
#include "perfdata/records.h"

namespace branchline::files {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

int64_t boot_time() {
  timespec now{};
  timespec up{};
  clock_gettime(CLOCK_REALTIME, &now);
  clock_gettime(CLOCK_BOOTTIME, &up);
  return (now.tv_sec - up.tv_sec) * kSecond + now.tv_nsec - up.tv_nsec;
}

// When the process that has this pid now was started.
std::optional<int64_t> start_of_running(int32_t pid) {
  constexpr int kFieldsBeforeStart = 19;  // after the name
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  for (int i = 0; i < kFieldsBeforeStart; ++i) fields >> line;
  int64_t ticks = 0;
  if (!(fields >> ticks)) return std::nullopt;
  return boot_time() + ticks * (kSecond / sysconf(_SC_CLK_TCK));
}

}  // namespace

JitFiles::JitFiles(const perfdata::Recording& recording, const std::string& path)
    : recording_(recording), origin_(Origin::of(recording, path)) {}

JitFiles::Life JitFiles::life_of(int32_t pid) const {
  using perfdata::RecordType;
  std::call_once(lives_once_, [this] {
    for (perfdata::FileCursor cursor(recording_); const perfdata::Record* record = cursor.next();) {
      if (record->type == RecordType::kComm) {
        const perfdata::Comm comm = perfdata::read_comm(*record);
        const uint64_t time = recording_.sample(*record).time;
        if (comm.exec && time != perfdata::Sample::kNoTime && lives_[comm.pid].start == 0) {
          lives_[comm.pid].start = time;
        }
      } else if (record->type == RecordType::kExit) {
        const perfdata::Task task = perfdata::read_task(*record);
        if (task.pid == task.tid) lives_[task.pid].has_ended = true;
      }
    }
  });
  const auto found = lives_.find(pid);
  return found != lives_.end() ? found->second : Life();
}

std::string_view JitFiles::objection(const std::string& path, int32_t pid) const {
  constexpr std::string_view kLater = "it was written by a later run with the same pid";
  constexpr std::string_view kEarlier = "it was left by an earlier run with the same pid";
  constexpr int64_t kSlack = 2 * kSecond;  // for coarse dates, and for clocks that drift
  const int64_t written = dates_of(path).written;
  if (written == 0 || origin_.ended == 0 || recording_.inflow() != nullptr ||
      !origin_.may_be_this_host()) {
    return {};
  }
  const std::optional<int64_t> running = start_of_running(pid);
  if (written > origin_.ended) {
    // A process that outlives the recording may go on writing.
    return (running && *running > origin_.ended + kSlack) || life_of(pid).has_ended ? kLater : "";
  }
  const int64_t began = origin_.began != 0 ? std::min(origin_.began, origin_.ended) : origin_.ended;
  if (written >= began) return {};
  if (running && *running < origin_.ended) return written < *running - kSlack ? kEarlier : "";
  // A copy of the recording is younger than its processes, but its clock counts from boot.
  const uint64_t start = life_of(pid).start;
  const bool is_earlier =
      start != 0 && written < began - kSlack &&
      written - boot_time() + kSlack < int64_t(std::min<uint64_t>(start, INT64_MAX));
  return is_earlier ? kEarlier : "";
}

}  // namespace branchline::files
