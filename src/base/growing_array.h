#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

namespace branchline {

// A vector of plain values for hot loops, which write into its spare room with no check for each.
template <typename T>
class GrowingArray {
 public:
  std::span<T> items() { return {storage_.get(), size_}; }
  std::span<const T> items() const { return {storage_.get(), size_}; }

  // Ask for room for at least `count` more, write there, then say where they ended.
  std::span<T> room(size_t count) {
    if (capacity_ - size_ < count) grow(count);
    return {storage_.get() + size_, capacity_ - size_};
  }
  void commit(const T* end) { size_ = end - storage_.get(); }

  void add(const T& item) {
    room(1)[0] = item;
    ++size_;
  }

  // Keeps the memory.
  void clear() { size_ = 0; }

 private:
  [[gnu::noinline]] void grow(size_t count) {
    capacity_ = std::max(2 * capacity_, size_ + count);
    auto larger = std::make_unique_for_overwrite<T[]>(capacity_);
    std::copy_n(storage_.get(), size_, larger.get());
    storage_ = std::move(larger);
  }

  std::unique_ptr<T[]> storage_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace branchline
