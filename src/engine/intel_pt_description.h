#pragma once

#include <cstdint>
#include <string>

#include "engine/format.h"

namespace branchline::engine {

// The AUXTRACE_INFO record of Intel PT.
class Info {
 public:
  // Old recorders wrote fewer.
  enum Word : uint8_t {
    kPmuType,
    kTimeShift,
    kTimeMultiplier,
    kTimeZero,
    kHasTimeZero,
    kTscBit,
    kNoReturnCompressionBit,
    kSwitchSource,
    kSnapshotMode,
    kPerCpu,
    kMtcBit,
    kMtcPeriodBits,
    kCrystalNumerator,
    kCrystalDenominator,
    kCycBit,
    kNominalRatio,
    kFilterLength,
    kFilter,
  };

  explicit Info(Description words) : words_(words) {}

  uint64_t operator[](Word word) const { return word < words_.size() ? words_[word] : 0; }
  std::string filter(bool swapped) const;

 private:
  Description words_;
};

void append_intel_pt_description(std::string& out, Description words, bool swapped);

}  // namespace branchline::engine
