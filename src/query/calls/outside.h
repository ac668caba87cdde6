#pragma once

// Time that a thread spends outside the traced program: in the kernel, or off CPU.

#include <algorithm>
#include <cstdint>

#include "history/history.h"
#include "query/calls/functions.h"
#include "query/calls/system_calls.h"

namespace branchline::query::calls {

// Why trace ended.
enum class Away : uint8_t {
  kNo,  // it has not, or a branch left the code that is traced
  kSystemCall,
  kInterrupt,  // or a fault
  kStopped,    // between two instructions, for another reason
};

// From the end of a thread's trace until it begins again.
struct Absence {
  Away away = Away::kNo;
  SystemCall call{};
  uint64_t start = 0;
  uint64_t resumes_at = 0;
  bool has_waited = false;
  bool was_preempted = false;
  uint64_t woken_at = 0;
  // What filters need to know of the thread, though it has no trace.
  history::Moment moment = 0;
  int32_t cpu = -1;

  uint64_t on_cpu_since() const { return std::max(start, woken_at); }
  void fields(auto& io) {
    io(away, call, start, resumes_at, has_waited, was_preempted, woken_at, moment, cpu);
  }
};

// From a switch out until the next switch in.
struct Wait {
  static constexpr uint64_t kUnended = UINT64_MAX;

  const Function* function = nullptr;  // null if there is none
  uint64_t start = 0;
  history::Moment moment = 0;
  int32_t cpu = -1;

  void fields(auto& io) { io(function, start, moment, cpu); }
};

// "[syscall]" and "[interrupt]". A trace without times has neither.
class KernelFrames {
 public:
  KernelFrames(Functions& functions, bool timeless);

  // Null if there is none.
  const Function* of(Away away) const {
    return away == Away::kSystemCall  ? system_call_
           : away == Away::kInterrupt ? interrupt_
                                      : nullptr;
  }

 private:
  const Function* system_call_ = nullptr;
  const Function* interrupt_ = nullptr;
};

// "[interrupt]" and "[preempted]", which strike wherever a thread happens to be.
bool is_disturbance(const Function& function);

}  // namespace branchline::query::calls
