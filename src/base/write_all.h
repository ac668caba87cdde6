#pragma once

#include <unistd.h>

#include <cerrno>

#include "base/bytes.h"

namespace branchline {

// Goes on after a short or interrupted write. False on failure, with errno set.
[[nodiscard]] inline bool write_all(int file, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

}  // namespace branchline
