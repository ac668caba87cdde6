#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace branchline::emulate {

// The stacks of a process's goroutines and other coroutines that no thread is running on. They pass
// between threads through memory alone, and must not be resumed before they were left.
class LeftStacks {
 public:
  struct Leaving {
    int32_t tid;
    uint64_t time;
  };

  void leave(uint64_t stack_pointer, Leaving leaving) {
    resume(stack_pointer);
    stacks_[stack_pointer] = leaving;
  }

  std::optional<Leaving> resume(uint64_t stack_pointer) {
    // The code that switches also pushes and pops.
    constexpr uint64_t kNear = 256;
    const auto found = stacks_.lower_bound(stack_pointer - kNear);
    if (found == stacks_.end() || found->first > stack_pointer + kNear) return std::nullopt;
    return stacks_.extract(found).mapped();
  }

 private:
  std::map<uint64_t, Leaving> stacks_;
};

}  // namespace branchline::emulate
