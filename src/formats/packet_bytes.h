#pragma once

#include <string>

#include "base/bytes.h"
#include "base/text.h"

namespace branchline::formats {

// The start of a line in a listing of packets: an offset, and bytes padded to `columns` of them.
inline void append_packet_bytes(std::string& out, size_t offset, Bytes bytes, size_t columns) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  append(out, ".  {:08x}: ", offset);
  for (const uint8_t byte : bytes) out += {' ', kDigits[byte >> 4], kDigits[byte & 15]};
  out.append(3 * (columns - bytes.size()) + 1, ' ');
}

}  // namespace branchline::formats
