#pragma once

#include <cstdint>
#include <vector>

#include "history/kernel_code.h"

namespace branchline::symbols {

class Image;

// The patch's stretch of code. Where neither has a byte, it gets one that starts no instruction.
std::vector<uint8_t> apply_patch(const history::Patch& patch, const Image& original);

}  // namespace branchline::symbols
