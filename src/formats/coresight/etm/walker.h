#pragma once

// Follows the code as the trace's committed elements direct, and writes the steps.
//
// A range's step is held back until the next range begins, since only that tells where its branch
// led, or whether trace ended there.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "formats/coresight/etm/packet.h"
#include "trace/block_cache.h"
#include "trace/decoder.h"
#include "trace/step_writer.h"

namespace branchline::formats::coresight::etm {

class BranchRangeCounts;
struct Packets;
enum class Output : uint8_t;

struct Setup {
  trace::Request request;
  const trace::Timeline& timeline;
  trace::BlockCache& blocks;
  uint64_t kernel_start;
  BranchRangeCounts* branch_ranges = nullptr;  // if the request lets branches be added up
};

// Mirrors the trace unit's own, which lets it leave out a target that is on top.
class ReturnStack {
 public:
  bool empty() const { return depth_ == 0; }
  uint64_t top() const { return entries_[(end_ - 1) % entries_.size()]; }
  void push(uint64_t address) {
    entries_[end_++ % entries_.size()] = address;
    depth_ += depth_ < entries_.size() ? 1 : 0;
  }
  void pop() {
    --end_;
    --depth_;
  }
  void clear() { depth_ = 0; }
  bool operator==(const ReturnStack& other) const;

 private:
  std::array<uint64_t, 16> entries_{};
  unsigned end_ = 0;
  unsigned depth_ = 0;
};

// The last range, and any exception after it.
struct Held {
  std::optional<trace::Step> range;
  isa::BranchFlags exception = 0;
  uint64_t return_address = 0;  // of the exception
  uint64_t time = 0;
  bool awaits_timestamp = false;  // one that comes next is its own
  bool timed_at_target = false;   // it takes the time at which the next range begins, if one does

  bool empty() const { return !range && exception == 0; }
  bool operator==(const Held& other) const;
};

struct WalkState {
  enum class Address : uint8_t {
    kUnknown,
    kKnown,
    kAwaited,  // after an indirect branch
    kMissed,   // it never came, and `address` is that of the instruction behind the branch
  };

  // What decided the thread and its maps.
  struct Owner {
    size_t span = 0;
    int32_t tid = -1;
    uint64_t time = 0;

    // Trace from before any timestamp gets the last maps, as all trace does in perf.
    uint64_t lookup_time() const { return time != 0 ? time : trace::kEndOfTime; }
    bool operator==(const Owner&) const = default;
  };

  Address knowledge = Address::kUnknown;
  uint64_t address = 0;
  std::optional<Context> context;
  ReturnStack returns;
  Held held;
  bool in_gap = true;   // the next range begins trace
  bool failed = false;  // no range has begun since an error
  bool in_guest = false;
  Owner now;
  Owner shown;  // as of the last range
  uint64_t cycles = 0;

  bool operator==(const WalkState&) const = default;
};

class Walker {
 public:
  enum class Exception : uint8_t { kCall, kFault, kInterrupt };

  Walker(const Setup& setup, const trace::Stream& stream, WalkState& state, trace::Batch& batch);
  void finish() { out_.finish(state_.now.time); }

  void enter_span(size_t span, const Unit& unit);
  void leave_span();

  void go_to(uint64_t address);
  // Whether the thread or the exception level has changed.
  bool set_context(const Context& context);
  void forget_context() { state_.context.reset(); }
  // Time never steps back.
  void advance_time(uint64_t time) { state_.now.time = std::max(state_.now.time, time); }
  void take_trace_info();
  void take_timestamp(uint64_t time);
  void take_cycles(uint64_t count);

  // Makes ready for the next atom. If it fails, atoms are of no use until the next address.
  bool begin_range();
  // Follows a begin_range() that has failed. Takes further atom and address packets, for as long as
  // they lead to no code.
  void pass_missing_code(const Packets& packets);
  // These two follow one that has succeeded.
  const trace::Block& block() const { return *here_.block; }
  void take_atom(bool taken);
  // Runs straight on through the instruction at `last`, which may have branched.
  void run_through(uint64_t last, bool taken);
  void take_exception(Exception exception, uint64_t return_address, bool runs_up_to_it);
  // For trace that gives no return address.
  void take_exception_here(Exception exception);
  void take_exception_return();
  void abort_transaction();
  void skip(uint64_t count, uint64_t next);

  // Trace is missing from here to the next address.
  void break_off();
  void fail(trace::ErrorCode code, const symbols::Image* unreadable = nullptr);
  // Takes the size of all trace that is read outside the hot loop, to count what errors cost.
  void read(uint64_t bytes) {
    if (state_.failed) out_.add_skip(bytes);
  }

  // The code that the thread has at an address, up to the end of its file or mapping.
  Bytes code_at(uint64_t address);

 private:
  template <Output kOutput>
  friend class HotLoop;

  bool lacks_target() const {
    return state_.knowledge == WalkState::Address::kAwaited && state_.returns.empty();
  }
  bool find_address();
  bool run_up_to(uint64_t end);
  void hold(uint16_t count);
  void end_trace(uint8_t marks);
  void follow_branch();
  void hold_exception(isa::BranchFlags flags);
  void write_held(uint64_t target);
  void write(const trace::Step& step);
  bool follows_system_call(uint64_t address);
  void attribute();
  void look_up_owner();
  bool is_64_bit() const { return state_.context && state_.context->is_64_bit; }
  isa::InstructionSet set_at(uint64_t address) const;

  const Setup& setup_;
  const trace::Stream& stream_;
  WalkState& state_;
  trace::StepWriter out_;
  const Unit* unit_ = nullptr;
  trace::BlockCache::View view_;
  trace::LoadedBlock here_ = {};  // after begin_range()
};

}  // namespace branchline::formats::coresight::etm
