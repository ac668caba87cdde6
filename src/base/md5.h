#pragma once

#include <cstdint>
#include <string_view>

namespace branchline {

// The first eight bytes of the MD5 digest, as a little-endian number. LLVM knows a function by
// this.
uint64_t md5_prefix(std::string_view text);

}  // namespace branchline
