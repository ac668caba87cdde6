#include "perfdata/page_tracker.h"

#include <algorithm>

namespace branchline::perfdata {

void PageTracker::add(uintptr_t window) {
  if (windows_.size() == most_windows_) release();
  recent_[window % recent_.size()] = window;
  windows_.push_back(window);
}

void PageTracker::release() {
  std::sort(windows_.begin(), windows_.end());
  for (size_t i = 0; i < windows_.size();) {
    const uintptr_t first = windows_[i++];
    while (i < windows_.size() && windows_[i] <= windows_[i - 1] + 1) ++i;
    recording_.release({reinterpret_cast<const uint8_t*>(first * kWindowSize),
                        (windows_[i - 1] + 1 - first) * kWindowSize});
  }
  windows_.clear();
  recent_.fill(0);
}

}  // namespace branchline::perfdata
