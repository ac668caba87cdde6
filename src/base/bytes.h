#pragma once

#include <cstdint>
#include <cstring>
#include <span>

namespace branchline {

using Bytes = std::span<const uint8_t>;

// Reads a value in host order from any alignment. The caller has checked the bounds.
template <typename T>
T load(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

}  // namespace branchline
