#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <type_traits>

#include "base/huge_pages.h"

namespace branchline {

// An array that grows up to a limit and never moves, so other threads may read what they were told
// of while it grows. It takes memory only as it fills.
template <typename T>
class ReservedArray {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  explicit ReservedArray(size_t limit)
      : memory_(static_cast<char*>(huge_pages()->allocate(size_for(limit)))),
        items_(reinterpret_cast<T*>(memory_ + kHugePageSize - kInSmallPages)),
        limit_(limit) {
    madvise(memory_, kHugePageSize, MADV_NOHUGEPAGE);
  }
  ReservedArray(const ReservedArray&) = delete;
  ~ReservedArray() { huge_pages()->deallocate(memory_, size_for(limit_)); }

  T* data() const { return items_; }
  T& operator[](size_t index) const { return items_[index]; }
  size_t size() const { return size_; }
  size_t room() const { return limit_ - size_; }

  // There must be room.
  void add(const T& item, size_t copies = 1) {
    std::uninitialized_fill_n(items_ + size_, copies, item);
    size_ += copies;
  }

 private:
  // Clearing a huge page takes as long as faulting in this much, and most arrays stay smaller.
  static constexpr size_t kInSmallPages = 512 << 10;

  static size_t size_for(size_t limit) { return kHugePageSize + limit * sizeof(T); }

  char* const memory_;
  T* const items_;
  const size_t limit_;
  size_t size_ = 0;
};

}  // namespace branchline
