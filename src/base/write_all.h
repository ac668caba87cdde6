#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>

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

[[nodiscard]] inline bool write_all(int file, std::string_view text) {
  return write_all(file, Bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

}  // namespace branchline
