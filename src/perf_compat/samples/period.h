#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace branchline::perf_compat::samples {

// Picks the instructions of one stream that become samples.
//
// A period in time is rounded down to a power of two ticks, as in perf. Between timing packets,
// each instruction counts as one tick.
class Period {
 public:
  Period() = default;
  static Period of_instructions(uint64_t count) { return {count, false}; }
  static Period of_ticks(uint64_t ticks) { return {std::bit_floor(ticks), ticks != 0}; }
  // For a coarse clock: the first instruction after it has passed each multiple of `ticks`.
  static Period of_timestamps(uint64_t ticks) {
    Period period(ticks, ticks != 0);
    period.coarse_ = period.in_time_;
    return period;
  }

  bool in_time() const { return in_time_; }
  bool takes_all() const { return !in_time_ && length_ == 1; }

  void set_clock(uint64_t ticks) { clock_ = ticks; }
  void pause() { running_ = false; }

  // perf looks at the clock when it starts on a block, and after each sample.
  void look_at_clock() {
    if (!in_time_) return;
    if (coarse_) {
      due_ = clock_ >= boundary_ ? 1 : UINT64_MAX;
      return;
    }
    const uint64_t now = clock_ + (running_ ? 0 : 1);
    const uint64_t boundary = now & ~(length_ - 1);
    if (boundary > boundary_ && running_) {
      due_ = 1;
      return;
    }
    if (boundary > boundary_) {
      boundary_ = boundary;
      running_ = true;
    }
    due_ = boundary < boundary_ ? length_ : length_ - (now - boundary);
  }

  // The instructions up to and including the next one to be sampled.
  uint64_t due() const { return due_; }

  // `count` is at most due().
  void advance(uint64_t count) {
    if (coarse_) {
      if (count == due_) boundary_ = clock_ - clock_ % length_ + length_;
      return;
    }
    clock_ += count;
    due_ -= count;
    if (due_ != 0) return;
    due_ = length_;
    const uint64_t boundary = clock_ & ~(length_ - 1);
    boundary_ = boundary > boundary_ ? boundary : boundary_ + length_;
  }

  // While the clock stays at `earliest` or later, and short of `end`, no sample is due.
  struct Interval {
    uint64_t clock = 0;
    uint64_t earliest = 0;
    uint64_t end = 0;
  };
  // At the start of a block. It may be empty.
  Interval interval() const {
    if (!in_time_) return {0, 0, due_};
    if (coarse_ || clock_ < boundary_) return {};
    return {clock_, boundary_, boundary_ + length_ - (running_ ? 0 : 1)};
  }
  void resume_after(const Interval& interval) {
    clock_ = interval.clock;
    due_ = interval.end - interval.clock;
  }

 private:
  Period(uint64_t length, bool in_time)
      : length_(std::max<uint64_t>(length, 1)), in_time_(in_time), due_(length_) {}

  uint64_t length_ = 1;
  bool in_time_ = false;
  bool coarse_ = false;
  bool running_ = false;
  uint64_t due_ = 1;
  uint64_t clock_ = 0;
  uint64_t boundary_ = 0;  // the last one that was sampled; for a coarse clock, the next
};

}  // namespace branchline::perf_compat::samples
