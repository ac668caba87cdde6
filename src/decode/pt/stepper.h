#pragma once

#include <algorithm>
#include <cstdint>

#include "decode/pt/walker.h"

namespace branchline::decode::pt {

// The hot loop's counterpart of Walker::close(): it times whole blocks and writes their steps. It
// copies the walker's state into members that live in registers, and copies it back at the end.
template <trace::Depth kDepth>
class Stepper {
 public:
  // The steps, or calls, that one packet can yield.
  static constexpr size_t kMostPerPacket = 47 * (code::Block::kMaxPlainRun + 2);

  code::Place here;

  explicit Stepper(Walker& walker)
      : here(walker.here_),
        walker_(walker),
        state_(walker.state_),
        instructions_(state_.time.instructions),
        settled_(state_.time.settled),
        shown_(state_.time.shown),
        last_branch_(state_.last_branch.block) {
    borrow_room();
  }

  void finish() {
    walker_.here_ = here;
    state_.last_branch = {last_branch_};
    StepTime& time = state_.time;
    time.instructions = instructions_;
    time.settled = settled_;
    time.shown = shown_;
    time.horizon = std::max(time.horizon, shown_);
    if constexpr (kWritesSteps) walker_.out_.batch().commit(out_);
  }

  // For one packet.
  bool has_room() const { return !kWritesSteps || out_ <= out_limit_; }
  void make_room() {
    if (has_room()) return;
    walker_.out_.batch().commit(out_);
    borrow_room();
  }

  // Null unless the last step was a taken branch.
  const code::Block* branch_just_taken() const {
    return has_just_branched_ ? last_branch_ : nullptr;
  }
  // Until the next timing packet, all steps will then have one time.
  bool has_caught_up() const { return std::min(settled_, shown_) >= state_.clock.now; }

  // Gives the step the time of the one before.
  void add(trace::Step step) {
    step.time = shown_;
    *out_++ = step;
  }

  // For blocks that get no steps of their own, once it has caught up.
  void pass_ways(std::span<const uint64_t> ways, uint16_t instructions) {
    instructions_ += instructions;
    if constexpr (kDepth == trace::Depth::kInstructions) {
      GrowingArray<uint64_t>& all = walker_.out_.batch().ways;
      add({.to = all.items().size(),
           .last = static_cast<uint16_t>(ways.size()),
           .count = instructions,
           .kind = trace::Step::Kind::kTrail});
      all.commit(std::copy(ways.begin(), ways.end(), all.room(ways.size()).data()));
    }
  }

  void take_time(uint64_t now) {
    state_.clock.now = now;
    take_time();
  }

  // Whether the thread and its maps are still the same.
  bool take_time() {
    instructions_ = 0;
    const uint64_t now = state_.clock.now;
    if constexpr (kDepth == trace::Depth::kInstructions) {
      *out_ = {.from = now, .kind = trace::Step::Kind::kProgress};
      out_ += walker_.setup_.request.progress ? 1 : 0;
    }
    return now < walker_.out_.valid_until();
  }

  template <bool kWrites>
  void pass_direct() {
    const code::Place place = here;
    here = place.next(true);
    shown_ = std::max(shown_, settled_);
    close<false, kWrites>(place, true, place.block->count, 0);
  }

  // A branch that used a packet, and so gets the clock's time.
  template <bool kConditional, bool kWrites = true>
  void decide(code::Place place, bool taken) {
    const code::Block& block = *place.block;
    const uint64_t now = state_.clock.now;
    uint16_t count = block.count;
    uint8_t marks = 0;
    if constexpr (kDepth == trace::Depth::kInstructions) {
      shown_ = std::max(shown_, settled_);
      if (now > shown_ && count > 1) {
        const uint16_t last = count - 2;
        instructions_ += --count;
        *out_++ = {place.address() + block.starts[last],
                   0,
                   shown_,
                   &block,
                   0,
                   last,
                   count,
                   trace::Step::Kind::kRange,
                   0};
        count = 1;
        marks = trace::Step::kContinued;
      }
    }
    settled_ = now;
    shown_ = std::max(shown_, kStampsRanges ? now : now & -static_cast<uint64_t>(taken));
    last_branch_ = &block;
    has_just_branched_ = taken && kWrites;
    close<kConditional, kWrites>(place, taken, count, marks);
  }

 private:
  static constexpr bool kWritesSteps =
      kDepth != trace::Depth::kEvents && kDepth != trace::Depth::kCounts;
  static constexpr bool kStampsRanges = kDepth >= trace::Depth::kInstructions;

  void borrow_room() {
    if constexpr (kWritesSteps) {
      const std::span<trace::Step> room = walker_.out_.batch().room(2 * kMostPerPacket);
      out_ = room.data();
      out_limit_ = out_ + room.size() - kMostPerPacket;
    }
  }

  // A step is always written, and kept only if it is wanted, since `taken` cannot be predicted.
  template <bool kConditional, bool kWrites>
  void close(code::Place place, bool taken, uint16_t count, uint8_t marks) {
    const code::Block& block = *place.block;
    instructions_ += count;
    if constexpr (kDepth == trace::Depth::kCounts) walker_.out_.tally(place);
    if constexpr (kWrites && kWritesSteps && (kDepth != trace::Depth::kCalls || !kConditional)) {
      static_assert(static_cast<int>(trace::Step::Kind::kBranch) == 0);
      static_assert(static_cast<int>(trace::Step::Kind::kRange) == 1);
      const uint64_t to = here.address() & -static_cast<uint64_t>(taken);
      *out_ = {place.last_address(),
               to,
               shown_,
               &block,
               block.flags,
               block.last(),
               count,
               static_cast<trace::Step::Kind>(!taken),
               static_cast<uint8_t>(marks | block.last_length << trace::Step::kLengthShift)};
      if constexpr (kDepth == trace::Depth::kCalls) {
        out_ += (block.flags & code::branch::kCallOrReturn) != 0 ? 1 : 0;
      } else {
        out_ += kDepth == trace::Depth::kInstructions || taken ? 1 : 0;
      }
    }
  }

  Walker& walker_;
  State& state_;
  uint64_t instructions_;
  uint64_t settled_;
  uint64_t shown_;
  const code::Block* last_branch_;
  bool has_just_branched_ = false;
  trace::Step* out_ = nullptr;
  trace::Step* out_limit_ = nullptr;
};

}  // namespace branchline::decode::pt
