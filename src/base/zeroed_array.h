#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <type_traits>

#include "base/huge_pages.h"

namespace branchline {

// A large array of zero bytes that takes memory only where it is used.
template <typename T>
class ZeroedArray {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit ZeroedArray(size_t size)
      : bytes_(kHugePageSize + size * sizeof(T)),
        memory_(static_cast<char*>(huge_pages()->allocate(bytes_))),
        items_(reinterpret_cast<T*>(memory_ + kHugePageSize - kInSmallPages)) {
    madvise(memory_, kHugePageSize, MADV_NOHUGEPAGE);
  }
  ZeroedArray(const ZeroedArray&) = delete;
  ~ZeroedArray() { huge_pages()->deallocate(memory_, bytes_); }

  T* data() const { return items_; }
  T& operator[](size_t index) const { return items_[index]; }

 private:
  // Clearing a huge page takes as long as faulting in this much, and most arrays use less.
  static constexpr size_t kInSmallPages = 512 << 10;

  const size_t bytes_;
  char* const memory_;
  T* const items_;
};

}  // namespace branchline
