#pragma once

// Follows each thread's true stack. Trace has no stack pointer, so whatever is not a plain call or
// return is told by where it lands: see landing.cpp.

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "analysis/calls/thread.h"
#include "analysis/calls/thread_key.h"
#include "analysis/calls/transfers.h"

namespace branchline::analysis::calls {

// The frames that turned out to lie below those that were first seen, innermost first, by
// Stack::first_thread and first_instruction. `return_address` is that of the frame above.
using Revealed = std::map<std::pair<uint32_t, uint64_t>, std::vector<Frame>>;

class Tracker {
 public:
  using Watcher = std::function<void(const Thread&, const trace::Context&, const Transfer&)>;

  // `known` is what an earlier pass revealed.
  Tracker(Functions& functions, Observer& observer, const Revealed& known, bool timeless);

  // Is called after each branch, whether selected or not.
  void watch(Watcher watcher) { watcher_ = std::move(watcher); }
  void add(const Transfers& transfers);
  void finish();

  Revealed& revealed() { return revealed_; }
  uint64_t gaps() const { return gaps_; }

 private:
  // How many branches may be looked ahead to tell which stack was resumed.
  static constexpr size_t kLookahead = 4096;

  struct Tracked : Thread {
    bool selected = false;
    bool off_cpu = false;
    bool in_gap = false;
    bool lost_stack = false;
    bool exited = false;
    bool interrupted = false;  // is why trace last ended
    uint64_t resumes_at = 0;   // once trace has ended
    size_t stream = SIZE_MAX;  // where it ran last
    Stack at_fork;             // its last one
  };

  struct Stream {
    uint64_t epoch;
    std::set<uint32_t> threads;  // by index: those that ran last in this epoch of it
  };

  // tracker.cpp: threads, and what observers are told
  void take_pending(size_t branches_to_keep);
  void take(const Transfer& transfer);
  void take_notice(const Notice& notice, uint64_t time);
  void begin_run(const Notice& notice, uint64_t time);
  void enter_stream(Tracked& thread, const Notice& notice);
  Tracked& thread_of(const trace::Context& context);
  void open_gap(Tracked& thread, std::string_view reason, bool selected);
  void end_pause(Tracked& thread);
  void drop_stack(Tracked& thread, Edge edge);
  void tell_enter(Tracked& thread, const Function& function, Edge edge);
  void tell_leave(Tracked& thread, Edge edge);
  void show(Tracked& thread, Edge edge);
  void hide(Tracked& thread, Edge edge);
  void move_inline(Tracked& thread, const Inlined* from, const Inlined* to, Edge edge);
  void push(const Frame& frame, Edge edge);
  void pop(Edge edge);

  // landing.cpp: what each transfer does to the running thread's stack
  void take_unusual(const Transfer& transfer);
  void start_stack(const Transfer& transfer, Stack::Base base);
  void call(const Transfer& transfer, uint64_t return_address);
  void note_role(const Function& function);
  void replace_top(const Transfer& transfer, bool is_call);
  void jump(const Transfer& transfer);
  void take_return(const Transfer& transfer);
  void end_trace(const Transfer& transfer);
  void leave_kernel(const Transfer& transfer);
  void resume(const Transfer& transfer, uint64_t expected);
  void land(const Transfer& transfer);
  bool unwind(const Transfer& transfer, bool exactly);
  void reveal(const Transfer& transfer);
  bool switches(const Function& function) const;
  bool switch_stack(const Transfer& transfer, bool exactly);
  void suspend();
  std::vector<uint64_t> coming_returns() const;

  std::vector<Frame>& frames() { return running_->stack.frames; }

  Functions& functions_;
  Observer& observer_;
  const Revealed& known_;
  bool timeless_;
  const Function& off_cpu_;
  Watcher watcher_;

  std::vector<Transfer> pending_;
  size_t next_ = 0;
  size_t pending_branches_ = 0;
  std::deque<Notice> notices_;

  std::deque<Tracked> threads_;
  std::map<ThreadKey, Tracked*> threads_by_key_;
  Tracked* running_ = nullptr;
  trace::Context context_;
  std::map<size_t, Stream> streams_;
  std::map<int32_t, std::list<Stack>> suspended_;  // by process, oldest first
  std::set<const Function*> seen_switching_;
  uint64_t stacks_ = 0;
  Revealed revealed_;
  uint64_t gaps_ = 0;
};

inline void Tracker::tell_enter(Tracked& thread, const Function& function, Edge edge) {
  if (!thread.selected) return;
  if (!function.shown) function.shown = true;
  observer_.enter(thread, function, edge);
  ++thread.depth;
}

inline void Tracker::tell_leave(Tracked& thread, Edge edge) {
  if (!thread.selected) return;
  --thread.depth;
  observer_.leave(thread, edge);
}

inline void Tracker::push(const Frame& frame, Edge edge) {
  frames().push_back(frame);
  tell_enter(*running_, *frame.function, edge);
}

inline void Tracker::pop(Edge edge) {
  if (const Inlined* inlined = frames().back().inlined) [[unlikely]] {
    move_inline(*running_, inlined, nullptr, edge == Edge::kCut ? edge : Edge::kCall);
  }
  tell_leave(*running_, edge);
  frames().pop_back();
}

}  // namespace branchline::analysis::calls
