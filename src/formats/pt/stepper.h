#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "formats/pt/walker.h"

namespace branchline::formats::pt {

// The hot loop's counterpart of Walker::close(): it times whole blocks and writes their steps. It
// copies the walker's state into members that live in registers, and copies it back at the end.
template <trace::Depth kDepth>
class Stepper {
 public:
  // The steps, or calls, that one packet can yield.
  static constexpr size_t kMostPerPacket = 47 * (trace::Block::kMaxPlainRun + 2);

  trace::LoadedBlock here;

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

  // Whether the last step was a taken branch, and then whether it counts as a return.
  bool is_at_branch_range_start() const { return arrival_ != Arrival::kNone; }
  bool has_returned() const {
    return arrival_ == Arrival::kResumed || (last_branch_->flags & isa::branch::kReturn) != 0;
  }

  uint64_t instructions() const { return instructions_; }  // since the last timing packet
  bool keeps_time() const { return walker_.keeps_time(); }
  // The end of the sampling period that the clock is in; 0 if samples do not go by time.
  uint64_t period_end() const {
    const uint64_t period = walker_.setup_.request.period_ticks;
    return period == 0 ? 0 : (state_.clock.now | (period - 1)) + 1;
  }
  // Until the next timing packet, all steps will then have one time.
  bool has_caught_up() const { return std::min(settled_, shown_) >= state_.clock.now; }

  // Gives the step the time of the one before.
  void add(trace::Step step) {
    step.time = shown_;
    *out_++ = step;
  }

  // For blocks that get no steps of their own, once it has caught up.
  void pass_paths(std::span<const uint64_t> paths, uint16_t instructions) {
    instructions_ += instructions;
    if constexpr (kDepth == trace::Depth::kInstructions) {
      GrowingArray<uint64_t>& all = walker_.out_.batch().paths;
      add({.to = all.items().size(),
           .last = static_cast<uint16_t>(paths.size()),
           .count = instructions,
           .kind = trace::Step::Kind::kTrail});
      all.commit(std::copy(paths.begin(), paths.end(), all.room(paths.size()).data()));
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
    const trace::LoadedBlock place = here;
    here = place.next(true);
    shown_ = std::max(shown_, settled_);
    close<false, kWrites>(place, true, place.block->count, 0);
  }

  // A branch that used a packet, and so gets the clock's time.
  template <bool kConditional, bool kWrites = true>
  void decide(trace::LoadedBlock place, bool taken, isa::BranchFlags flags = 0) {
    const uint64_t now = state_.clock.now;
    const uint16_t count = split(place, false);
    settled_ = now;
    shown_ = std::max(shown_, kStampsRanges ? now : now & -static_cast<uint64_t>(taken));
    last_branch_ = place.block;
    arrival_ = static_cast<Arrival>(taken && kWrites);
    close<kConditional, kWrites>(place, taken, count, flags);
  }

  bool enters_user_space(trace::LoadedBlock place, uint64_t target) const {
    const uint64_t kernel_start = walker_.view_.kernel_start;
    return place.last_address() >= kernel_start && target < kernel_start;
  }

  // Whether the thread and its maps stay the same if the time is estimated `more` instructions on.
  bool can_estimate(unsigned more) const { return estimate(more) < walker_.out_.valid_until(); }

  // For a pause that is passed over: its end would have put a stated time in an estimate's place.
  void forget_estimate() {
    state_.time.horizon = std::max(state_.time.horizon, shown_);
    shown_ = std::min(shown_, settled_);
  }

  // The branch that ends the current block goes to user space.
  template <bool kWrites>
  void leave_kernel(trace::LoadedBlock target) {
    const trace::LoadedBlock place = std::exchange(here, target);
    const uint16_t count = split(place, true);
    show_estimate(count);
    last_branch_ = place.block;
    arrival_ = static_cast<Arrival>(kWrites);
    close<false, kWrites>(place, true, count, 0);
  }

  // Trace ends at a block's branch. `target` is 0 if the trace withholds it.
  template <bool kWrites>
  void pause(trace::LoadedBlock place, uint64_t target) {
    here = trace::LoadedBlock::at(target);
    decide<false, kWrites>(place, true, isa::branch::kTraceEnd);
    if (target == 0) here = trace::LoadedBlock::at(place.last_address());
    arrival_ = Arrival::kNone;
    state_.enabled = false;
    if constexpr (kDepth == trace::Depth::kInstructions) {
      if (walker_.setup_.request.progress) *out_++ = {.kind = trace::Step::Kind::kPause};
    }
  }

  template <bool kWrites>
  void resume(trace::LoadedBlock place) {
    here = place;
    state_.enabled = true;
    if (place.address() < walker_.view_.kernel_start) {
      show_estimate(0);
    } else {
      settled_ = state_.clock.now;
      shown_ = std::max(shown_, settled_);
    }
    arrival_ = kWrites ? Arrival::kResumed : Arrival::kNone;
    if constexpr (kWrites && kWritesSteps) {
      add({.to = place.address(),
           .block = last_branch_,
           .flags = isa::branch::kBranch | isa::branch::kTraceBegin,
           .last = last_branch_ != nullptr ? last_branch_->last() : uint16_t{0},
           .kind = trace::Step::Kind::kBranch});
    }
  }

 private:
  enum class Arrival : uint8_t { kNone, kBranched, kResumed };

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

  uint64_t estimate(unsigned more) const {
    const Clock& clock = state_.clock;
    const uint64_t instructions = instructions_ + more;
    return clock.now +
           (instructions != 0 ? clock.ticks_for(walker_.setup_.config, instructions) : 0);
  }

  // Unlike a stated time, an estimate may be earlier than the one before.
  void show_estimate(unsigned more) {
    state_.time.horizon = std::max(state_.time.horizon, shown_);
    settled_ = state_.clock.now;
    shown_ = estimate(more);
  }

  // Where the time moves, the instructions before the branch keep the old one. Returns the rest.
  uint16_t split(trace::LoadedBlock place, bool estimates) {
    const trace::Block& block = *place.block;
    if constexpr (kDepth == trace::Depth::kInstructions) {
      shown_ = std::max(shown_, settled_);
      if ((estimates || state_.clock.now > shown_) && block.count > 1) {
        const uint16_t count = block.last();
        const uint16_t last = count - 1;
        instructions_ += count;
        *out_++ = {place.address() + block.starts[last],
                   0,
                   shown_,
                   &block,
                   0,
                   last,
                   count,
                   trace::Step::Kind::kRange,
                   0};
        return 1;
      }
    }
    return block.count;
  }

  // A step is always written, and kept only if it is wanted, since `taken` cannot be predicted.
  template <bool kConditional, bool kWrites>
  void close(trace::LoadedBlock place, bool taken, uint16_t count, isa::BranchFlags more_flags) {
    const trace::Block& block = *place.block;
    instructions_ += count;
    if constexpr (kWrites && kDepth == trace::Depth::kCounts) walker_.out_.tally(place);
    if constexpr (kWrites && kWritesSteps && (kDepth != trace::Depth::kCalls || !kConditional)) {
      static_assert(static_cast<int>(trace::Step::Kind::kBranch) == 0);
      static_assert(static_cast<int>(trace::Step::Kind::kRange) == 1);
      const uint64_t to = here.address() & -static_cast<uint64_t>(taken);
      const isa::BranchFlags flags = block.flags | more_flags;
      const uint8_t marks = count != block.count ? trace::Step::kContinued : 0;
      *out_ = {place.last_address(),
               to,
               shown_,
               &block,
               flags,
               block.last(),
               count,
               static_cast<trace::Step::Kind>(!taken),
               static_cast<uint8_t>(marks | block.last_length << trace::Step::kLengthShift)};
      if constexpr (kDepth == trace::Depth::kCalls) {
        out_ += (flags & isa::branch::kCallOrReturn) != 0 ? 1 : 0;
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
  const trace::Block* last_branch_;
  Arrival arrival_ = Arrival::kNone;
  trace::Step* out_ = nullptr;
  trace::Step* out_limit_ = nullptr;
};

}  // namespace branchline::formats::pt
