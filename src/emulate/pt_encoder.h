#pragma once

#include <memory>

#include "emulate/protocol.h"

namespace branchline::emulate {

constexpr uint64_t kCyclesPerCrystalTick = kCyclesPerSecond / 24'000'000;
constexpr uint8_t kCoreBusRatio = kCyclesPerSecond / 100'000'000;

struct PtSettings {
  bool tsc;
  bool mtc;
  bool cyc;
  bool compress_returns;
  bool defer_tips;  // a TIP waits until the TNT before it is full
  bool long_tnt;
  unsigned mtc_period;     // an MTC every 2^n crystal ticks
  unsigned cyc_threshold;  // at least 2^(n-1) cycles between CYCs
  unsigned psb_period;     // a PSB every 2^(n+11) bytes
};

std::unique_ptr<Encoder> make_pt_encoder(const PtSettings& settings);

}  // namespace branchline::emulate
