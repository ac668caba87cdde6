#pragma once

#include <cstdint>
#include <string_view>

namespace branchline::query::calls {

// What a function does to the stack, beyond calling and returning.
enum class Role : uint8_t {
  kPlain,
  kStub,           // a PLT entry or a thunk: never a frame
  kSetsJump,       // its caller may later be the target of a longjmp
  kUnwinds,        // it ends by jumping into one of its callers
  kSwitchesStack,  // it ends by jumping to another stack
  kReplacesStack,  // the same, but it saves no place to come back to
  kEndsCoroutine,  // a coroutine's first function returns to it
  kForks,
  kExecs,
  // Go's runtime.
  kParksGoroutine,    // it goes on in the scheduler's stack, and never returns
  kGrowsStack,        // the same, but the goroutine stays with the thread unless it is preempted
  kSavesGoroutine,    // on Arm, the first thing that those two call
  kKeepsGoroutine,    // it resumes the goroutine that the thread has just parked
  kSchedules,         // it gives that goroutine up after all
  kResumesGoroutine,  // it ends by jumping from the scheduler's stack
  kPreempts,          // a signal makes the goroutine call it, and it may return by a jump
  // The rest are not code.
  kKernel,  // on CPU, but not traced
  kOffCpu,
  kGap,
};

Role role_of(std::string_view name);

}  // namespace branchline::query::calls
