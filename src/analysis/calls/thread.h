#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "analysis/calls/functions.h"
#include "analysis/calls/thunks.h"
#include "history/history.h"

namespace branchline::analysis::calls {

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
  bool stub_is_inline = false;
  bool is_inherited = false;  // it was there when the stack was first seen or last resumed
};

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
  uint32_t depth = 0;  // the frames that observers have been told of, inlined ones included
};

// Why a frame came or went.
enum class Edge : uint8_t {
  kCall,      // a call or a return. Frames that are unwound, or that end with the thread, return.
  kTailCall,  // one frame takes the place of another
  kSwitch,    // the whole stack is suspended or resumed
  kCut,       // the call's true start or end is not in the trace, or not among what was selected
};

// Is told how the selected part of each thread's stack changes. Time off CPU is a frame on top of
// the stack, and a gap is a frame on an empty one.
class Observer {
 public:
  virtual ~Observer() = default;

  // Thread::depth does not count the frame, in either call.
  virtual void enter(const Thread& thread, const Function& function, Edge edge) = 0;
  virtual void leave(const Thread& thread, Edge edge) = 0;
  // A suspended stack can no longer be told from others. What goes on will have a new id.
  virtual void abandon(uint64_t /*stack*/) {}
  // With Detail::inlined. When a whole stack ends or is suspended, its frames all get leave().
  virtual void enter_inlined(const Thread& thread, const Inlined& copy, Edge edge) {
    enter(thread, *copy.function, edge);
  }
  virtual void leave_inlined(const Thread& thread, const Inlined& /*copy*/, Edge edge) {
    leave(thread, edge);
  }
  // The thread's trace breaks off or ends. Its frames are about to be left.
  virtual void stop(const Thread& /*thread*/) {}
  // With Detail::lines. The same line may be reported again.
  virtual void line(const Thread& /*thread*/, const Origin& /*origin*/) {}
};

}  // namespace branchline::analysis::calls
