#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/bytes.h"
#include "perfdata/format.h"

namespace branchline::perfdata {

// What an MMAP2 record has in place of the device and the inode. A longer ID is cut.
inline std::array<uint8_t, 4 + kBuildIdSize> build_id_field(Bytes id) {
  id = id.first(std::min<size_t>(id.size(), kBuildIdSize));
  std::array<uint8_t, 4 + kBuildIdSize> field{static_cast<uint8_t>(id.size())};
  std::copy(id.begin(), id.end(), field.begin() + 4);
  return field;
}

}  // namespace branchline::perfdata
