#pragma once

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "base/bytes.h"

namespace branchline {

// Goes on after a short or interrupted write. False on failure, with errno set.
[[nodiscard]] inline bool write_all(int file, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno == EAGAIN) {  // whoever shares a pipe may have made it non-blocking
      pollfd room{.fd = file, .events = POLLOUT};
      poll(&room, 1, -1);
    } else if (written < 0 && errno != EINTR) {
      return false;
    }
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

[[nodiscard]] inline bool write_all(int file, std::string_view text) {
  return write_all(file, Bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

// A network file system reports a full disk only when a descriptor is closed. This closes a spare
// one. False on failure, with errno set.
[[nodiscard]] inline bool was_written_back(int file) {
  const int spare = dup(file);
  return spare < 0 || close(spare) == 0 || errno == EINTR;
}

}  // namespace branchline
