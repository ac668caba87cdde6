#pragma once

// Turns timing packets into TSC ticks, rounding exactly as perf does.
//
// TSC states the time. TMA ties the crystal clock to it, and each MTC then tells how far the
// crystal has run. CYC counts core cycles, which are scaled to ticks from the last anchor.

#include <algorithm>
#include <cstdint>

#include "formats/pt/config.h"
#include "formats/pt/packet_reader.h"

namespace branchline::formats::pt {

// A TSC packet has 56 bits. This gives them the top byte that puts them nearest `reference`.
uint64_t widen_tsc(uint64_t tsc, uint64_t reference);

inline uint64_t crystal_to_tsc(const Config& config, uint64_t ticks) {
  const uint64_t numerator = config.tsc_per_crystal_numerator;
  const uint64_t denominator = config.tsc_per_crystal_denominator;
  if (ticks >> 32 != 0) [[unlikely]] {
    return ticks / denominator * numerator + ticks % denominator * numerator / denominator;
  }
  // It is nearly always 2, and dividing takes some processors a hundred cycles.
  return denominator == 2 ? ticks * numerator >> 1 : ticks * numerator / denominator;
}

struct Crystal {
  bool aligned = false;    // whether a TMA is in force
  bool top_known = false;  // a TMA lacks the top bits of a slow MTC, so the first MTC lends them
  uint8_t last_mtc = 0;
  uint64_t base = 0;     // in TSC ticks
  uint64_t elapsed = 0;  // in crystal ticks

  void pass(const Config& config, uint8_t mtc) {
    if (!top_known && config.mtc_period > 8) [[unlikely]] {
      const unsigned lowest_missing = 1U << (16 - config.mtc_period);
      last_mtc |= mtc & ~(lowest_missing - 1);
      if (last_mtc >= mtc) last_mtc -= lowest_missing;
    }
    top_known = true;
    const uint64_t periods = static_cast<uint8_t>(mtc - last_mtc - 1) + 1;  // 0 stands for 256
    elapsed += periods << config.mtc_period;
    last_mtc = mtc;
  }
  // Of the last MTC.
  uint64_t time(const Config& config) const { return base + crystal_to_tsc(config, elapsed); }
  uint64_t advance(const Config& config, uint8_t mtc) {
    pass(config, mtc);
    return time(config);
  }

  bool operator==(const Crystal&) const = default;
};

struct Anchor {
  uint64_t time = 0;
  uint64_t cycles = 0;  // since then

  bool operator==(const Anchor&) const = default;
};

// What a chunk did with the anchor. It is a note about the chunk and no part of the state, so it
// always compares equal.
struct AnchorUse {
  bool counted = false;  // a CYC came
  bool moved = false;    // the frequency changed

  bool operator==(const AnchorUse& /*other*/) const { return true; }
};

struct Clock {
  static constexpr double kUnmeasured = -1;

  uint64_t now = 0;
  uint64_t last_tsc = 0;
  uint64_t reference = 0;  // for the first TSC after a gap
  Crystal crystal;
  uint8_t core_ratio = 0;  // CBR
  double nominal_ticks_per_cycle = 0;
  Anchor anchor;
  AnchorUse anchor_use;
  double measured_ticks_per_cycle = kUnmeasured;

  // Without TSCs nothing would ever clear a reference, and no worker could guess it.
  void restart(const Config& config, uint64_t buffer_reference) {
    now = 0;
    reference = config.tsc ? buffer_reference : 0;
    lose_alignment();
  }
  void lose_alignment() { crystal = {}; }

  // Those that return a bool tell whether the packet gave a time.
  bool on_tsc(uint64_t payload, uint64_t buffer_reference, bool after_cyc);
  bool on_tma(const Config& config, uint16_t crystal_bits, uint16_t fast_counter);
  bool on_mtc(const Config& config, uint8_t mtc, bool after_cyc, Lookahead ahead);
  // The two halves of on_mtc() after a CYC. The rate may be measured from the packets that follow,
  // or from the sum of their CYCs and the MTC that ends them.
  void anchor_at_mtc(const Config& config, uint8_t mtc);
  void measure(const Config& config, Lookahead ahead);
  void measure(const Config& config, uint64_t cycles, uint8_t next_mtc);
  // Whether the ratio changed.
  bool on_cbr(const Config& config, uint8_t ratio);

  bool on_cyc(uint64_t cycles) {
    anchor.cycles += cycles;
    anchor_use.counted = true;
    const bool measured = measured_ticks_per_cycle >= 0;
    if (anchor.time == 0 || (!measured && core_ratio == 0)) return false;
    const double rate = measured ? measured_ticks_per_cycle : nominal_ticks_per_cycle;
    // The anchor is added as a double, as in perf. Adding it afterwards would round differently.
    const double time =
        static_cast<double>(anchor.time) + static_cast<double>(anchor.cycles) * rate;
    if (time < 0x1p64) now = std::max(now, static_cast<uint64_t>(time));
    return true;
  }

  // perf's guess at how long instructions take: two cycles each.
  uint64_t ticks_for(const Config& config, uint64_t instructions) const;

  bool operator==(const Clock&) const = default;

 private:
  double measure_ticks_per_cycle(const Config& config, Lookahead ahead) const;
  double ticks_per_cycle(const Config& config, uint64_t time, uint64_t cycles, uint8_t ratio) const;
};

}  // namespace branchline::formats::pt
