#pragma once

namespace branchline {

// For a function that does nothing but prefetch. GCC takes one that uses the builtin alone to have
// no effect, and drops the calls to it.
inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

}  // namespace branchline
