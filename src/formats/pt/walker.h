#pragma once

#include <cstdint>
#include <vector>

#include "formats/pt/config.h"
#include "formats/pt/state.h"
#include "trace/block_cache.h"
#include "trace/decoder.h"
#include "trace/step_writer.h"
#include "trace/switches.h"

namespace branchline::formats::pt {

class Sprint;

// What one worker decodes with.
struct Setup {
  const Config& config;
  trace::Request request;
  const trace::Timeline& timeline;
  trace::BlockCache& blocks;
  trace::SwitchReader* switches = nullptr;
  Sprint* sprint = nullptr;  // if the request allows it
};

// Follows the code, as the packets direct, and writes the steps with their times.
class Walker {
 public:
  // Where a walk may end before the next branch that needs a packet.
  struct Goal {
    uint64_t address = 0;         // before this instruction
    bool disabling = false;       // after a direct branch that leaves the traced range...
    uint64_t disabled_at = 0;     // ...or goes here
    bool emulated_write = false;  // after the jump that announces one
  };
  enum class Reached : uint8_t { kDecision, kGoal, kError };

  // A step that is not the end of a block.
  struct Mark {
    uint64_t from = 0;
    uint64_t to = 0;
    isa::BranchFlags flags = 0;
    bool branch = false;
    bool known_ip = false;
    bool lags = false;    // it keeps the time of the step before
    bool at_psb = false;  // it has the time that the PSB states
  };

  Walker(const Setup& setup, const trace::Stream& stream, State& state, trace::Batch& batch);
  // Brings the state up to date.
  void finish();

  uint64_t ip() const { return here_.address(); }
  // The address comes from a packet, so modes that were stated before it take effect.
  void go_to(uint64_t address);
  void enter_span();
  bool is_at_vm_entry();

  // Passes direct branches. At kDecision, block() ends in a branch that needs a packet, and one of
  // the calls below must say what became of it.
  Reached walk(const Goal& goal);
  const trace::Block& block() const { return *here_.block; }
  uint64_t branch_address() const { return here_.last_address(); }

  void take_conditional(bool taken);
  // Whether the return stack had an address.
  bool take_return();
  // `target` is 0 if the trace withholds it.
  void take_indirect(uint64_t target, isa::BranchFlags extra, bool lags = false);
  // Whether the conditional branch leaves the traced range; if so, it is taken.
  bool take_exit(uint64_t disabled_at);
  // The trace does not fit the branch.
  void contradict(trace::ErrorCode code = trace::ErrorCode::kMismatch);
  // The branch was interrupted before it completed.
  void stop_at_branch();

  void forget_returns() { return_count_ = 0; }

  // Events come out with the next mark.
  void note(const trace::Event& event) { noted_.push_back(event); }
  void mark(const Mark& mark);
  // Flags for an event at the current address.
  isa::BranchFlags event_flags() const { return state_.last_branch.flags(); }
  isa::BranchFlags transaction_flag() const;
  void fail(trace::ErrorCode code, const symbols::Image* unreadable = nullptr);
  void pass_over(uint64_t bytes) { out_.add_skip(bytes); }
  // At an interrupt.
  void notice_endless_loop();
  void on_time();
  void on_pause();
  // The trace stops with no packet that says so.
  void break_off();

 private:
  template <trace::Depth, bool>
  friend class HotLoop;
  template <trace::Depth>
  friend class Stepper;

  bool wants_instructions() const { return setup_.request.depth >= trace::Depth::kInstructions; }
  bool wants_branch(isa::BranchFlags flags) const;

  bool keeps_time() const {
    return !setup_.timeline.timeless() || state_.clock.now != 0 ||
           setup_.request.frequency_waits_until;
  }
  // Whether the start of trace would bring about nothing but its own step.
  bool resumes_plainly() const {
    return state_.switch_address == 0 && !setup_.request.frequency_waits_until &&
           state_.reported_ratio == state_.clock.core_ratio && noted_.empty();
  }

  bool stop_within_block(uint64_t address);
  bool leaves_traced_range(uint64_t target, uint64_t disabled_at) const;
  void use_return_stack();
  void pass(trace::LoadedBlock place, uint16_t count);
  void close(trace::LoadedBlock place, uint64_t to, isa::BranchFlags flags, bool taken,
             bool settles);

  void settle();
  void stamp();
  void notice_new_owner();
  void stamp_estimate();
  bool enters_user_space(uint64_t from, uint64_t to) const;
  void reach_time();
  std::span<const trace::Switch> switches() const {
    return setup_.switches->around(stream_, state_.time.horizon);
  }
  void attribute();
  void refresh_view();

  const Setup& setup_;
  const trace::Stream& stream_;
  State& state_;
  trace::StepWriter out_;
  trace::BlockCache::View view_;
  trace::LoadedBlock here_;
  // Only the first `return_count_` are in use. The hot loop needs room beyond them.
  std::vector<trace::LoadedBlock> returns_;
  size_t return_count_;
  std::vector<trace::Event> noted_;
};

}  // namespace branchline::formats::pt
