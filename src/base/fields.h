#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/bytes.h"

namespace branchline {

template <typename T>
T byte_swap(T value) {
  if constexpr (sizeof(T) == 8) return static_cast<T>(__builtin_bswap64(value));
  if constexpr (sizeof(T) == 4) return static_cast<T>(__builtin_bswap32(value));
  if constexpr (sizeof(T) == 2) return static_cast<T>(__builtin_bswap16(value));
  return value;
}

// The text before the first zero byte, or all of it.
std::string_view text_of(Bytes bytes);

// Reads consecutive fields. Reading past the end is an Error that names the file and the offset.
class Fields {
 public:
  // `what` names the structure in that message.
  Fields(Bytes bytes, const char* what, const char* file, uint64_t offset, bool swapped)
      : rest_(bytes), what_(what), file_(file), offset_(offset), swapped_(swapped) {}

  Bytes rest() const { return rest_; }
  bool swapped() const { return swapped_; }
  void set_swapped(bool swapped) { swapped_ = swapped; }

  Bytes bytes(uint64_t size) {
    if (size > rest_.size()) [[unlikely]]
      fail_short();
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  // A reader of the next `size` bytes, which this one skips.
  Fields part(uint64_t size) { return {bytes(size), what_, file_, offset_, swapped_}; }

  // A reader that starts `distance` bytes further on.
  Fields at(uint64_t distance) const {
    Fields ahead = *this;
    ahead.bytes(distance);
    return ahead;
  }

  uint8_t u8() { return number<uint8_t>(); }
  uint16_t u16() { return number<uint16_t>(); }
  uint32_t u32() { return number<uint32_t>(); }
  int32_t i32() { return number<int32_t>(); }
  uint64_t u64() { return number<uint64_t>(); }

  // In place, so only for a record's aligned bytes in host order.
  template <typename T>
  std::span<const T> array(uint64_t count) {
    if (count > rest_.size() / sizeof(T) ||
        reinterpret_cast<uintptr_t>(rest_.data()) % alignof(T) != 0) [[unlikely]] {
      fail_short();
    }
    return {reinterpret_cast<const T*>(bytes(count * sizeof(T)).data()), count};
  }

  std::string_view terminated_string();  // ends with a zero byte
  std::string_view sized_string();       // starts with a 32-bit size, and is padded with zeros

  [[noreturn]] void fail(std::string_view problem) const;
  [[noreturn]] void fail_short() const;

 private:
  template <typename T>
  T number() {
    const T value = load<T>(bytes(sizeof(T)).data());
    return swapped_ ? byte_swap(value) : value;
  }

  Bytes rest_;
  const char* what_;
  const char* file_;
  uint64_t offset_;
  bool swapped_;
};

}  // namespace branchline
