#pragma once

#include <algorithm>
#include <cstdint>

#include "base/text.h"
#include "base/warnings.h"

namespace branchline::output::profile {

// Clang adds one to each count and clamps it to 32 bits, which makes a biased branch look even.
constexpr uint64_t kLargestLlvmCount = UINT32_MAX - 1;

// Divides counts that their reader could not take. What ran keeps a count.
class Scale {
 public:
  // It leaves room for the reader to add up a function's copies.
  Scale(uint64_t largest, uint64_t limit, Warnings& warnings)
      : divisor_(largest > limit ? largest / (limit / 4) + 1 : 1) {
    if (divisor_ != 1) {
      warnings.add(fmt::format(
          "all counts are divided by {}, since the compiler takes none above {}", divisor_, limit));
    }
  }

  void apply(uint64_t& count) const {
    if (count != 0) count = std::max<uint64_t>(count / divisor_, 1);
  }

 private:
  uint64_t divisor_;
};

}  // namespace branchline::output::profile
