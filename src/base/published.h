#pragma once

#include <atomic>

namespace branchline {

// A value that one thread stores while others read. Whoever sees it also sees what that thread
// wrote before. On x86 both are plain moves.
template <typename T>
class Published {
 public:
  // NOLINTBEGIN(google-explicit-constructor): it stands in for a plain field
  constexpr Published(T value = T()) : value_(value) {}
  operator T() const { return value_.load(std::memory_order_acquire); }
  // NOLINTEND(google-explicit-constructor)

  Published& operator=(T value) {
    value_.store(value, std::memory_order_release);
    return *this;
  }

  // If it fails, `expected` becomes the value that is there.
  bool replace(T& expected, T value) {
    return value_.compare_exchange_strong(expected, value, std::memory_order_acq_rel);
  }

 private:
  std::atomic<T> value_;
};

}  // namespace branchline
