#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "history/history.h"
#include "query/calls/doubt.h"
#include "query/calls/functions.h"
#include "query/calls/outside.h"
#include "query/calls/thread_key.h"
#include "query/calls/thunks.h"

namespace branchline::query::calls {

struct Frame {
  enum class Kind : uint8_t {
    kCall,
    kLocalCall,  // into the middle of the caller, as to a subroutine without a symbol
    kKernelEntry,
    kHandler,      // trace began here, in place of `return_address`
    kHandlerExit,  // the code that a handler returns to, which asks the kernel to go back
  };

  const Function* function;
  uint64_t return_address = 0;            // 0 if unknown
  uint64_t jump_target = 0;               // where its last call of setjmp returned
  uint64_t stub_return = 0;               // of a call that is still on its way through the PLT
  const Inlined* inlined = nullptr;       // what runs within it
  const Function* jumped_from = nullptr;  // whose place it took by an indirect jump
  Kind kind = Kind::kCall;
  Thunk thunk = Thunk::kNone;  // that it is about to leave by a return instruction
  bool stub_is_inline : 1 = false;
  bool has_more_jump_targets : 1 = false;
  bool is_inherited = false;  // it was there when the stack was first seen or last resumed
  uint32_t not_below = ~0U;   // the index of a function that has no frame below this one

  // Without `inlined` and `not_below`, which hold only within one process.
  void fields(auto& io) {
    std::pair<bool, bool> bits(bool{stub_is_inline}, bool{has_more_jump_targets});
    io(function, return_address, jump_target, stub_return, jumped_from, kind, thunk, bits,
       is_inherited);
    stub_is_inline = bits.first;
    has_more_jump_targets = bits.second;
  }
};

// Frames that a longjmp may or may not have left, by index. Observers are told of one frame
// "[unknown]" in their place.
struct Veil {
  size_t from = 0;
  size_t to = 0;

  bool empty() const { return from == to; }
  bool starts_at(size_t index) const { return index == from && !empty(); }
  // Between indices and the places of what is shown, of which the veil takes one.
  size_t index_at(size_t place) const { return place > from ? place + hidden() : place; }
  size_t place_of(size_t index) const { return index >= to ? index - hidden() : index; }

 private:
  size_t hidden() const { return empty() ? 0 : to - from - 1; }
};

// A longjmp, by its thread and that thread's instructions so far.
using LongJumpKey = std::pair<ThreadKey, uint64_t>;

// A thread's own stack, or a coroutine's.
struct Stack {
  enum class Base : uint8_t {
    kUnknown,    // returns may reveal more frames
    kCoroutine,  // the first frame is known to be the first
    kTransient,  // the same, and it will never be resumed
  };

  std::vector<Frame> frames;
  uint64_t id = 0;
  Base base = Base::kUnknown;
  bool follows_gap = false;
  bool callers_unknown = false;  // so observers are told of a frame "[unknown]" below the others
  bool is_threads_own = false;

  size_t in_doubt = 0;  // Doubt::frame(), which every return looks at
  Veil veil;
  Doubt doubt;
  std::pair<LongJumpKey, size_t> first_landing;  // of that doubt, with its frame
  size_t outermost_in_doubt = Doubt::kNone;      // where the veil starts

  void fields(auto& io) {
    io(frames, id, base, follows_gap, callers_unknown, is_threads_own, in_doubt, veil.from, veil.to,
       doubt, first_landing, outermost_in_doubt);
  }
};

struct Thread {
  uint32_t index;  // dense, in order of appearance
  history::Thread who;
  // In nanoseconds, or instructions if the trace has no times. It never goes back.
  uint64_t now = 0;
  uint64_t instructions = 0;
  uint64_t address = 0;            // the latest that is known; exact in Observer::stop()
  const Origin* origin = nullptr;  // of the latest instruction, with Detail::inlined or lines
  Stack stack;
  Absence absence;
  // The address after its latest jump out of a function that was not a stub; 0 if unknown.
  uint64_t jumped_at = 0;
  uint64_t exited_at = 0;   // 0 unless that time is known and selected
  uint32_t depth = 0;       // the frames that observers have been told of, inlined ones included
  bool moves_veil = false;  // so calls are cut because they are uncertain, not for lack of trace
};

// Why a frame came or went.
enum class Edge : uint8_t {
  kCall,      // a call or a return. Frames that are unwound, or that end with the thread, return.
  kTailCall,  // one frame takes the place of another
  kSwitch,    // the whole stack is suspended or resumed
  kCut,       // the call's true start or end is not in the trace, or not among what was selected
};

// Calls of plain functions from one frame, all of which have returned, added up by their stacks.
struct CallSums {
  struct Node {
    const Function* function = nullptr;
    uint32_t parent = 0;
    uint32_t calls = 0;
    uint64_t time = 0;  // without its children, and so are the instructions
    uint64_t instructions = 0;
  };

  // The first stands for the frame itself, and each comes after its parent. Two may be of one
  // stack.
  std::span<const Node> nodes;
  uint64_t time;
  uint64_t instructions;
};

class PieceCounter;

// An observer that cares only about the calls of a few functions. The trace in which none of those
// runs may be left out.
class Search {
 public:
  virtual ~Search() = default;

  // Is asked once about each function that ran, before the pass.
  virtual bool looks_for(const Function& function) = 0;
  virtual bool is_between_calls() const = 0;
};

// Is told how the selected part of each thread's stack changes. Time in the untraced kernel or off
// CPU is one frame on top of the stack, and a gap is a frame on an empty one.
class Observer {
 public:
  virtual ~Observer() = default;

  // Thread::depth does not count the frame, in either call.
  virtual void enter(const Thread& thread, const Function& function, Edge edge) = 0;
  virtual void leave(const Thread& thread, Edge edge) = 0;
  // Whether it ever takes calls as sums.
  virtual bool takes_sums() const { return false; }
  // The calls begin at the thread's present time. It may refuse them, and then gets them one by
  // one. Sums can come before what other threads did at the same time.
  virtual bool take_sums(const Thread& /*thread*/, const CallSums& /*sums*/) { return false; }
  // Which frames it wants as far as they lie in the selected times, even if their thread has no
  // trace there.
  enum class Clips : uint8_t { kNothing, kKernel, kKernelAndWaits };
  virtual Clips clips() const { return Clips::kNothing; }
  virtual Search* as_search() { return nullptr; }
  // One that is gets no sums.
  virtual PieceCounter* as_piece_counter() { return nullptr; }
  // A suspended stack can no longer be told from others. What goes on will have a new id.
  virtual void abandon(uint64_t /*stack*/) {}
  // With Detail::inlined. When a whole stack ends or is suspended, its frames all get leave().
  virtual void enter_inlined(const Thread& thread, const Inlined& copy, Edge edge) {
    enter(thread, *copy.function, edge);
  }
  virtual void leave_inlined(const Thread& thread, const Inlined& /*copy*/, Edge edge) {
    leave(thread, edge);
  }
  // A wait has ended, or the pass has and `end` is Wait::kUnended. Unlike its frame, this comes
  // whether or not any of the wait is selected. The stack is still that of the wait.
  virtual void waited(const Thread& /*thread*/, const Wait& /*wait*/, uint64_t /*end*/) {}
  // The thread's trace breaks off or ends. Its frames are about to be left.
  virtual void stop(const Thread& /*thread*/) {}
  // With Detail::lines. The same line may be reported again.
  virtual void line(const Thread& /*thread*/, const Origin& /*origin*/) {}
};

}  // namespace branchline::query::calls
