#pragma once

#include <cstdint>
#include <string>

namespace branchline::trace {
struct Step;
}

namespace branchline::query::calls {

// All zeros if it is not known which.
struct SystemCall {
  uint16_t machine;  // EM_*
  uint32_t number;

  // "futex", "syscall 451" or "unknown"
  std::string name() const;
  bool is_known() const { return machine != 0; }
  bool never_returns() const;

  auto operator<=>(const SystemCall&) const = default;
  void fields(auto& io) { io(machine, number); }
};

// For a step that ends in one. Trace has no registers, but most code loads the number just before.
SystemCall system_call_of(const trace::Step& step);

}  // namespace branchline::query::calls
