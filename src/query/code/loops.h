#pragma once

#include <cstdint>
#include <vector>

#include "query/code/counts.h"

namespace branchline::query::code {

// A way from one instruction to the next within a call of its function.
struct Way {
  enum class Kind : uint8_t {
    kOn,     // to the instruction after it, also by way of a call
    kTaken,  // by its jump or return
    kThrow,  // from a call to its landing pad
  };

  const Instruction* from;
  Kind kind;
  const Place* target = nullptr;  // of an indirect jump
  uint64_t count = 0;             // if it is one of several
};

// A natural loop of the code that ran: it can be entered only at its header.
struct Loop {
  const Instruction* header;
  std::vector<Way> entries;
  std::vector<Way> back_edges;
  std::vector<Way> exits;

  // A call in the loop, and where the loop goes on after it. Either place may be null.
  struct Call {
    const Instruction* from;
    const Instruction* next = nullptr;
    const Instruction* landing_pad = nullptr;
    const Instruction* exit = nullptr;  // where it returns to, if that is outside
  };
  std::vector<Call> calls;
};

std::vector<Loop> find_loops(const FunctionCounts& function);

// Whether it leaves the straight line for good, unlike a call.
inline bool jumps(const Instruction& instruction) {
  using isa::Exit;
  const Exit exit = instruction.decoded.exit;
  return exit == Exit::kConditional || exit == Exit::kJump || exit == Exit::kIndirectJump ||
         exit == Exit::kReturn;
}

inline bool is_call(const Instruction& instruction) {
  return !jumps(instruction) && (instruction.decoded.flags & isa::branch::kCall) != 0;
}

}  // namespace branchline::query::code
