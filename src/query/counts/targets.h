#pragma once

#include <cstdint>
#include <functional>

#include "symbols/image.h"

namespace branchline::query::counts {

constexpr uint32_t kNoTarget = UINT32_MAX;

// Tells which of the binaries that are counted an image is, or gives kNoTarget. They are numbered
// from 0, perhaps as they turn up, and several images may be one binary. It is safe on any thread,
// but slow, so callers keep its answers.
using TargetOf = std::function<uint32_t(const symbols::Image&)>;

}  // namespace branchline::query::counts
