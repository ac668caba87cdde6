#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <string>

namespace branchline {

// In nanoseconds since 1970. Each is 0 if it is unknown.
struct FileDates {
  int64_t created = 0;
  int64_t written = 0;
};

// Of a regular file; "-" is standard input.
inline FileDates dates_of(const std::string& path) {
  constexpr int64_t kSecond = 1'000'000'000;
  const auto nanoseconds = [](const statx_timestamp& time) {
    return std::clamp<int64_t>(time.tv_sec, 0, INT64_MAX / kSecond / 2) * kSecond + time.tv_nsec;
  };
  struct statx status = {};
  const unsigned wanted = STATX_BASIC_STATS | STATX_BTIME;
  const int result = path == "-" ? statx(0, "", AT_EMPTY_PATH, wanted, &status)
                                 : statx(AT_FDCWD, path.c_str(), 0, wanted, &status);
  if (result != 0 || !S_ISREG(status.stx_mode)) return {};
  return {(status.stx_mask & STATX_BTIME) != 0 ? nanoseconds(status.stx_btime) : 0,
          nanoseconds(status.stx_mtime)};
}

}  // namespace branchline
