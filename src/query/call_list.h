#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "query/calls/thread.h"

namespace branchline::query {

// Reports each call of the wanted functions as it ends. A call is what `latency` takes it for: it
// lasts until it returns, through any tail calls and while its coroutine is suspended.
class CallList final : public calls::Observer, private calls::Search {
 public:
  struct Call {
    const calls::Function* function;
    const calls::Function* caller;  // of the frame below; null if there is none
    uint32_t depth;
    bool is_complete;  // its start and its end are both in the selected trace
    uint64_t start;    // as Thread::now
    uint64_t end = 0;
    uint64_t self_time = 0;
    uint64_t instructions = 0;
    uint64_t self_instructions = 0;
  };

  // Gives a function's group, or nothing if it is not wanted. A group is what one name means, such
  // as a function and its clones.
  using Choose = std::function<std::optional<uint32_t>(const calls::Function&)>;
  using Report = std::function<void(const Call&, const history::Thread&)>;

  // With an empty `choose`, each function is a group.
  CallList(calls::Functions& functions, Choose choose, Report report);

  void enter(const calls::Thread& thread, const calls::Function& function,
             calls::Edge edge) override;
  void leave(const calls::Thread& thread, calls::Edge edge) override;
  void abandon(uint64_t stack) override;
  bool takes_sums() const override { return static_cast<bool>(choose_); }
  bool take_sums(const calls::Thread& thread, const calls::CallSums& sums) override;
  Search* as_search() override { return choose_ ? this : nullptr; }

  // Reports the calls that were suspended and never resumed.
  void finish();

 private:
  static constexpr uint32_t kUnwanted = ~uint32_t{0};
  static constexpr uint32_t kUnseen = kUnwanted - 1;

  struct Open {
    Call call;  // `instructions` are those of the stack at its start
    uint32_t group;
    bool is_part;              // of the call below it, as a subroutine or a split part is
    bool is_replaced = false;  // by a tail call
  };

  struct Stack {
    std::vector<Open> open;  // by depth
    uint32_t depth = 0;
    uint64_t time = 0;
    uint64_t instructions = 0;         // that ran on this stack
    uint64_t thread_instructions = 0;  // when that was last brought up to date
    bool in_tail_call = false;
    std::optional<history::Thread> suspended_by;
  };

  bool looks_for(const calls::Function& function) override;
  bool is_between_calls() const override;
  uint32_t group_of(const calls::Function& function);
  Stack& stack_of(const calls::Thread& thread);
  const calls::Function* caller_in(const calls::Thread& thread) const;
  static void spend(Stack& stack, uint64_t time, uint64_t instructions);
  static void catch_up(Stack& stack, const calls::Thread& thread);
  bool goes_on_by_jump(Stack& stack, const calls::Thread& thread, const calls::Function& function,
                       calls::Edge edge);
  void close_last(Stack& stack, const history::Thread& who, bool has_returned);

  Choose choose_;
  Report report_;
  const calls::Function& unknown_;
  std::vector<uint32_t> groups_;  // by function
  std::map<uint64_t, Stack> stacks_;
  std::map<uint64_t, Stack>::iterator current_ = stacks_.end();
};

}  // namespace branchline::query
