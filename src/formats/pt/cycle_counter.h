#pragma once

#include <algorithm>
#include <cstdint>

namespace branchline::formats::pt {

// Cycles spent in traced code, for instructions per cycle. Exact with CYC packets, and otherwise
// worked out from time and frequency.
struct CycleCounter {
  bool exact = false;
  bool fresh = false;  // whether `total` is true of the very next branch
  uint64_t total = 0;
  double cycles_per_tick = 0;
  uint64_t start_time = 0;
  uint64_t start_total = 0;

  void add(uint64_t cycles, bool tracing) {
    exact = fresh = true;
    if (tracing) total += cycles;
  }

  // Time before `now` does not count, or counted at another frequency.
  void start(uint64_t now) {
    start_time = now;
    start_total = total;
  }

  void reach(uint64_t now, bool tracing) {
    if (exact) return;
    fresh = true;
    if (!tracing || now <= start_time) return;
    const double cycles =
        static_cast<double>(now - start_time) * cycles_per_tick + static_cast<double>(start_total);
    if (cycles < 0x1p64) total = std::max(total, static_cast<uint64_t>(cycles));
  }

  bool operator==(const CycleCounter&) const = default;
};

}  // namespace branchline::formats::pt
