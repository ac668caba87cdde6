#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "perfdata/recording.h"

namespace branchline::perfdata {

// Keeps resident memory small while a recording is read in any order: it notes which parts of
// the map were touched, and releases them all once there are enough.
class PageTracker {
 public:
  // Enough for reading in file order.
  static constexpr size_t kFewWindows = 4;

  explicit PageTracker(const Recording& recording, size_t most_windows = kFewWindows)
      : recording_(recording), most_windows_(most_windows) {}
  PageTracker(const PageTracker&) = delete;
  ~PageTracker() { release(); }

  void touch(Bytes record) {
    touch(&record.front());
    touch(&record.back());
  }

  // Says that what was touched so far is unlikely to be touched again.
  void move_on() {
    if (windows_.size() >= kFewWindows) release();
  }

 private:
  static constexpr uintptr_t kWindowSize = InputFile::kFaultSize;

  void touch(const uint8_t* byte) {
    const uintptr_t window = reinterpret_cast<uintptr_t>(byte) / kWindowSize;
    if (recent_[window % recent_.size()] != window) [[unlikely]]
      add(window);
  }
  void add(uintptr_t window);
  void release();

  const Recording& recording_;
  size_t most_windows_;
  std::array<uintptr_t, 1021> recent_{};  // a prime, since ring buffers lie powers of two apart
  std::vector<uintptr_t> windows_;
};

}  // namespace branchline::perfdata
