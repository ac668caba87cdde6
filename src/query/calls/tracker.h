#pragma once

// Follows each thread's true stack. Trace has no stack pointer, so whatever is not a plain call or
// return is told by where it lands: see landing.cpp, long_jumps.cpp and switching.cpp.

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "index/index.h"
#include "query/calls/hindsight.h"
#include "query/calls/long_calls.h"
#include "query/calls/thread.h"
#include "query/calls/thread_key.h"
#include "query/calls/transfers.h"

namespace branchline::query::calls {

// For an observer that clips.
struct Windows {
  const Filter& filter;
  const history::History& history;
  uint64_t trace_end;  // or any time after the last window, if it goes on until then
};

// The first pass over a trace has `noted`, and the second has that as `known`. Live trace gets one
// pass, with neither.
struct Pass {
  Clock clock;
  Rules* rules;
  Hindsight* noted = nullptr;
  const Hindsight* known = nullptr;
  bool inlined = false;
  // A thread whose clock is behind may be held back until another has suspended the stack that it
  // resumes.
  bool may_reorder = false;
  const Windows* windows = nullptr;

  bool is_only() const { return noted == nullptr && known == nullptr; }
};

// Thrown by a first pass that has added to its rules.
struct StartAgain {};

class FunctionNumbers;

class Tracker {
 public:
  using Watcher = std::function<void(const Thread&, const trace::Context&, const Transfer&)>;
  using AfterEach = std::function<void(const Thread& running, size_t transfer)>;

  Tracker(Functions& functions, Observer& observer, const Pass& pass);

  // Is called after each branch, whether selected or not.
  void watch(Watcher watcher) { watcher_ = std::move(watcher); }
  // Not in a pass with inlined frames.
  void keep_long_calls(LongCalls* calls) { long_calls_ = calls; }
  const LongCalls* long_calls() const { return long_calls_; }
  bool takes_subtrees() const { return !watcher_ && observer_.takes_sums(); }
  PieceCounter* piece_counter() const { return observer_.as_piece_counter(); }
  void add(Transfers& transfers, const AfterEach& after_each = {});
  void finish();

  // The functions that the observer was told of since the last call, or since the start.
  std::vector<const Function*> take_entered();
  // The next two are between windows, in a pass without inlined frames.
  bool can_save() const { return awaited_.empty(); }
  void save(index::Checkpoint& checkpoint, FunctionNumbers& numbers);
  // Goes on to the last of the checkpoints, which follow the place where it stands. The observer is
  // told nothing. It must already know of the frames if `as_selected`, or else have seen none.
  void restore(std::span<const index::Checkpoint> checkpoints, FunctionNumbers& numbers,
               bool as_selected);
  // Of the threads that are alive, for a part of the recording that starts here.
  std::vector<perfdata::StackNote> stack_notes(const history::History& history,
                                               history::Moment moment);
  bool has_held_a_thread() const { return has_held_a_thread_; }

  // How often a stack was resumed whose callers are unknown.
  uint64_t unknown_stacks() const { return unknown_stacks_; }
  // How often a longjmp may have gone to any of several frames.
  uint64_t unknown_landings() const { return unknown_landings_; }

 private:
  // How a stack's turn has gone so far.
  struct Course {
    Turn::Kind kind = Turn::Kind::kFirstSight;
    Chain chain;  // the frames from before the turn; empty if there is no turn
    uint64_t instructions = 0;
    uint64_t start = 0;
    Token turn = kNoToken;      // once it is noted
    Token before = kNoToken;    // if it was resumed at another place than where it was suspended
    bool is_unsettled = false;  // no one suspended stack has been taken for it yet
    bool lost_bottom = false;

    void fields(auto& io) {
      io(kind, chain, instructions, start, turn, before, is_unsettled, lost_bottom);
    }
  };

  struct Kept {
    Stack stack;
    Course course;

    void fields(auto& io) { io(stack, course); }
  };

  struct Tracked : Thread {
    ThreadKey key;
    trace::Context context;
    Course course;
    std::unique_ptr<Kept>
        kept;                  // a goroutine that is parked, and that no other thread can take yet
    size_t next_turn = 0;      // among its known ones
    uint64_t time_waited = 0;  // for other threads, in a trace without times
    bool selected = false;
    bool off_cpu = false;
    bool in_gap = false;
    bool lost_stack = false;
    bool exited = false;
    bool jumped_to_stub = false;
    bool exit_is_selected = false;
    bool interrupted = false;      // is why trace last ended
    uint64_t resumes_at = 0;       // once trace has ended
    uint64_t in_kernel_since = 0;  // as far as observers have not been told of that
    Wait wait;
    size_t stream = SIZE_MAX;  // where it ran last
    Chain at_fork;             // its last one
    Chain starts_with;         // its parent's at_fork

    Token awaits = kNoToken;
    std::deque<Transfer> held;
    std::deque<Notice> held_notices;
    bool has_changed = false;  // since the last checkpoint

    bool is_held() const { return awaits != kNoToken; }
    // Its next run tells the rest of `who` and `context`.
    void fields(auto& io) {
      io(who.pid, who.tid, now, instructions, address, stack, depth, key, course, kept, next_turn,
         time_waited, selected, off_cpu, in_gap, lost_stack, exited, exit_is_selected, interrupted,
         resumes_at, stream, at_fork, starts_with, absence, exited_at, in_kernel_since, wait);
    }
  };

  struct Parked {
    Stack stack;
    Chain chain;
    uint32_t thread;
    uint64_t time;
    uint64_t gaps;  // of the process

    void fields(auto& io) { io(stack, chain, thread, time, gaps); }
  };

  struct Process {
    uint32_t index = 0;
    Suspended suspended;
    std::map<Token, Parked> parked;  // those that can be told from all others
    uint64_t gaps = 0;
    bool saw_start = false;
    bool moves_stacks = false;
    bool has_parked = false;       // any stack, ever
    bool inherits_stacks = false;  // that its parent had suspended
    bool has_changed = false;      // since the last checkpoint

    bool lacks_trace() const { return gaps != 0 || !saw_start; }
    bool may_have_unseen_stacks() const { return lacks_trace() || inherits_stacks; }
    void fields(auto& io) {
      io(index, suspended, parked, gaps, saw_start, moves_stacks, has_parked, inherits_stacks);
    }
  };

  struct Stream {
    uint64_t epoch;
    std::set<uint32_t> threads;  // by index: those that ran last in this epoch of it

    void fields(auto& io) { io(epoch); }
  };

  // tracker_state.cpp
  void shared_fields(auto& io);
  void restore_part(uint64_t key, std::string_view bytes, FunctionNumbers& numbers);

  // stack_notes.cpp
  void take_stack_note(Tracked& thread, const Notice& notice, uint64_t time);
  Chain chain_in(const perfdata::StackNote& note, const history::Memory& memory);
  static void complete_turn(Tracked& thread, const Chain& whole);
  void set_stack(Tracked& thread, const perfdata::StackNote& note, Chain chain);

  // tracker.cpp: threads, their order, and what observers are told
  void take(const Transfer& transfer);
  void take_each(const Transfers& transfers, Transfers::Part part, const AfterEach& after_each);
  bool take_subtree(const Subtree& subtree, const Transfers& transfers);
  bool has_only_plain_functions(const CallSums& sums);
  void note_change(Tracked& thread);
  void note_shown(const Function& function);
  void offer_notice(const Notice& notice, const Transfer& transfer);
  void hold(Tracked& thread, const Transfer& transfer);
  void give_up_waiting();
  void release_ready();
  void take_notice(Tracked& thread, const Notice& notice, uint64_t time);
  void take_fork(Tracked& child, const Notice& notice);
  void deselect(Tracked& thread);
  void begin_run(Tracked& thread, const Notice& notice, uint64_t time);
  void enter_stream(Tracked& thread, const Notice& notice);
  Tracked& thread_of(const trace::Context& context);
  Process& process_of(const Tracked& thread);
  void start_process(const Tracked& thread);
  void open_gap(Tracked& thread, std::string_view reason, bool selected);
  void end_pause(Tracked& thread);
  void drop_stack(Tracked& thread, Edge edge);
  void tell_enter(Tracked& thread, const Function& function, Edge edge);
  void tell_leave(Tracked& thread, Edge edge);
  void show(Tracked& thread, Edge edge);
  void show_from(Tracked& thread, size_t index, Edge edge);
  void hide(Tracked& thread, Edge edge);
  void hide_from(Tracked& thread, size_t index);
  void move_inline(Tracked& thread, const Inlined* from, const Inlined* to, Edge edge);
  void push(const Frame& frame, Edge edge);
  void pop(Edge edge);
  void pop_certain(Edge edge);

  // outside.cpp: time in the kernel and off CPU
  void begin_absence(const Transfer& transfer);
  void tell_kernel_time(Tracked& thread);
  const Function& frame_of_wait(const Tracked& thread, bool is_preempted);
  void switch_out(Tracked& thread, const Notice& notice, uint64_t time);
  void end_wait(Tracked& thread, uint64_t time);
  void cross_edges(Tracked& thread, uint64_t time);

  // landing.cpp: what each transfer does to the running thread's stack
  void take_unusual(const Transfer& transfer);
  void call(const Transfer& transfer, uint64_t return_address);
  void note_role(const Function& function);
  void replace_top(const Transfer& transfer, bool is_call);
  void jump(const Transfer& transfer);
  void take_return(const Transfer& transfer);
  bool leave_thunk(const Transfer& transfer);
  void end_trace(const Transfer& transfer);
  void leave_kernel(const Transfer& transfer);
  void resume(const Transfer& transfer, uint64_t expected);
  void land(const Transfer& transfer);
  void land_from_unwinder(const Transfer& transfer);
  void notice_switch_by_jump(const Transfer& transfer);
  size_t frames_after(const Transfer& transfer, bool exactly);
  bool is_unwinding();
  bool switches(const Function& function) const;

  // long_jumps.cpp: leaving frames without a return
  bool unwind(const Transfer& transfer);
  Landing with_rivals(size_t frame, const Landing::Fits& fits);
  void pop_to(size_t size);
  void land_in(const Landing& landing);
  bool return_in_doubt(const Transfer& transfer);
  void cut_back(size_t size);
  void follow_doubt(size_t size);
  void note_doubt(const Stack& stack);

  // turns.cpp: the frames from before a turn, and what is noted of them for the next pass
  void start_stack(const Transfer& transfer);
  void begin_turn(Turn::Kind kind, Chain chain, Token known = kNoToken);
  Token note_turn(Tracked& thread, Course& course);
  void settle(Tracked& thread, Course& course, size_t inherited);
  Token end_turn(Tracked& thread, Course& course, const Stack& stack, const Chain& left);
  const Token* next_known_turn();
  Token known_turn(bool is_switch);
  void return_from_inherited(const Transfer& transfer);
  void return_to(const Link& caller);
  void unwind_past_known(const Transfer& transfer);
  void note_fork(uint64_t address);
  void need_switches_noted();
  Stack stack_of(std::span<const Link> chain);
  static Chain chain_of(const Stack& stack, size_t size, uint64_t address);

  // switching.cpp: coroutines and goroutines
  bool follow_noted_switch(const Transfer& transfer);
  bool has_suspended(const Transfer& transfer);
  Token find_parked(const Transfer& transfer, bool exactly);
  void switch_stack(const Transfer& transfer);
  void start_coroutine(const Transfer& transfer, Token known);
  Pool::Match look_up(Chain returns);
  Stack take_stack(Token token, const Chain& chain);
  void go_on(Stack stack, const Transfer& transfer);
  void suspend();
  void park(Tracked& thread, Stack stack, Course& course);
  void park_goroutine(const Function& function);
  void give_up_kept(Tracked& thread);
  bool resume_kept(const Transfer& transfer);
  void forget_lost(Process& process);

  std::vector<Frame>& frames() { return running_->stack.frames; }

  Functions& functions_;
  Observer& observer_;
  Pass pass_;
  bool timeless_;
  bool follows_notes_;  // which then tell every switch, and the pools stay empty
  KernelFrames kernel_frames_;
  std::map<std::optional<SystemCall>, const Function*> wait_frames_;  // no call if preempted
  const Function& unknown_;
  Watcher watcher_;
  LongCalls* long_calls_ = nullptr;

  std::deque<Tracked> threads_;
  std::map<ThreadKey, Tracked*> threads_by_key_;
  Tracked* running_ = nullptr;
  std::map<size_t, Stream> streams_;
  std::map<int32_t, Process> processes_;
  uint32_t process_count_ = 0;
  std::set<const Function*> switches_;  // beyond those known by name
  std::set<uint64_t> coroutine_ends_;   // where first functions have returned to
  std::map<std::pair<const Function*, uint64_t>, const Inlined*> inlined_at_;
  std::vector<Token> lost_;
  Token tokens_ = 0;
  uint64_t stacks_ = 0;
  uint64_t unknown_stacks_ = 0;
  uint64_t unknown_landings_ = 0;

  std::map<Token, Tracked*> awaited_;
  std::set<Token> overtaken_;  // resumed before they were suspended
  std::deque<Tracked*> ready_;
  size_t held_branches_ = 0;
  bool has_held_a_thread_ = false;

  uint32_t stamp_;
  std::vector<const Function*> entered_;
  // Since the last checkpoint.
  std::vector<uint32_t> changed_threads_;
  std::set<int32_t> changed_processes_;
};

inline void Tracker::note_shown(const Function& function) {
  if (function.noted_at == stamp_) [[likely]]
    return;
  function.noted_at = stamp_;
  function.shown = true;
  entered_.push_back(&function);
}

inline void Tracker::tell_enter(Tracked& thread, const Function& function, Edge edge) {
  if (!thread.selected) return;
  note_shown(function);
  if (long_calls_ != nullptr) long_calls_->enter(thread, function);
  observer_.enter(thread, function, edge);
  ++thread.depth;
}

inline void Tracker::tell_leave(Tracked& thread, Edge edge) {
  if (!thread.selected) return;
  --thread.depth;
  if (long_calls_ != nullptr) long_calls_->leave(thread);
  observer_.leave(thread, edge);
}

inline void Tracker::push(const Frame& frame, Edge edge) {
  frames().push_back(frame);
  tell_enter(*running_, *frame.function, edge);
}

inline void Tracker::pop(Edge edge) {
  const bool ends_doubt = frames().size() == running_->stack.in_doubt && edge != Edge::kTailCall;
  ends_doubt ? pop_to(frames().size() - 1) : pop_certain(edge);
}

inline void Tracker::pop_certain(Edge edge) {
  if (const Inlined* inlined = frames().back().inlined) [[unlikely]] {
    move_inline(*running_, inlined, nullptr, edge == Edge::kCut ? edge : Edge::kCall);
  }
  tell_leave(*running_, edge);
  frames().pop_back();
}

}  // namespace branchline::query::calls
