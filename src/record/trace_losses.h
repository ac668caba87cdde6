#pragma once

#include <cstdint>
#include <string>

namespace branchline::record {

// What the kernel's AUX records say was lost.
struct TraceLosses {
  uint64_t truncations = 0;  // the ring or the sink was full
  uint64_t holes = 0;        // tracing was off for a part of the time, as in a virtual machine
  uint64_t collisions = 0;   // SPE dropped a sample, or TRBE the trace during its interrupt

  void add(uint64_t aux_flags);
  TraceLosses& operator+=(const TraceLosses& other);

  // For the closing line: "trace truncated 0 times, 2 collisions".
  std::string text() const;
};

}  // namespace branchline::record
