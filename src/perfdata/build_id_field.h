#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/bytes.h"
#include "perfdata/format.h"

namespace branchline::perfdata {

// What an MMAP2 record has in place of the device and the inode. A longer ID is cut. For
// `checksum`, see MapChecksum::kBesideBuildId.
inline std::array<uint8_t, 4 + kBuildIdSize> build_id_field(Bytes id, uint32_t checksum = 0) {
  id = id.first(std::min<size_t>(id.size(), kBuildIdSize));
  std::array<uint8_t, 4 + kBuildIdSize> field{
      static_cast<uint8_t>(id.size()), static_cast<uint8_t>(checksum),
      static_cast<uint8_t>(checksum >> 8), static_cast<uint8_t>(checksum >> 16)};
  std::copy(id.begin(), id.end(), field.begin() + 4);
  return field;
}

}  // namespace branchline::perfdata
