#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "base/descriptor.h"

namespace branchline::api {

// Reading the mapping of a truncated file raises SIGBUS, and a library must leave signals to its
// program. So it reads copies, which lie in a temporary file that nobody else can reach.
class PrivateCopies {
 public:
  // Puts a copy of `file` in place of its mapping at `start`. False if there is no room for one.
  bool replace(int file, const struct stat& status, void* start);

 private:
  using Version = std::tuple<dev_t, ino_t, off_t, time_t, long>;

  std::optional<off_t> add(int file, off_t size);

  std::mutex mutex_;
  Descriptor store_;
  off_t end_ = 0;
  std::map<Version, std::optional<off_t>> offsets_;
};

}  // namespace branchline::api
