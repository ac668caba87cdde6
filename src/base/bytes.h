#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace branchline {

using Bytes = std::span<const uint8_t>;

// Reads a value in host order from any alignment. The caller has checked the bounds.
template <typename T>
T load(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace branchline
