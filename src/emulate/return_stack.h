#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace branchline::emulate {

// The return addresses that trace hardware remembers, so as to leave them out of the trace.
template <unsigned Depth>
class ReturnStack {
 public:
  void push(uint64_t address) {
    entries_[++top_ % Depth] = address;
    size_ = std::min(size_ + 1, Depth);
  }

  bool pop_if_top_is(uint64_t address) {
    if (size_ == 0 || entries_[top_ % Depth] != address) return false;
    --top_;
    --size_;
    return true;
  }

  void clear() { size_ = 0; }

 private:
  std::array<uint64_t, Depth> entries_{};
  unsigned top_ = 0;
  unsigned size_ = 0;
};

}  // namespace branchline::emulate
