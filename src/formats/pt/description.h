#pragma once

#include <cstdint>
#include <string>

#include "input/format.h"

namespace branchline::formats::pt {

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

  explicit Info(input::Description words) : words_(words) {}

  uint64_t operator[](Word word) const { return word < words_.size() ? words_[word] : 0; }
  std::string filter(bool swapped) const;

 private:
  input::Description words_;
};

void append_description(std::string& out, input::Description words, bool swapped);

}  // namespace branchline::formats::pt
