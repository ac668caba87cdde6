#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "query/calls/thread.h"

namespace branchline::query {

struct FinalFrame {
  const calls::Function* function;  // null for those that a longjmp may have left
  std::string_view file;            // not yet printable
  uint32_t line;                    // 0 if unknown
  bool is_inlined;
};

// The stack of a thread that has stopped at `address`, innermost first.
std::vector<FinalFrame> final_stack(const calls::Thread& thread, uint64_t address,
                                    calls::Functions& functions, bool inlined);

}  // namespace branchline::query
