#pragma once

#include <cstdint>

namespace branchline::trace {

// What the hardware saw of one instruction that it picked at random and followed to its end.
struct Operation {
  // In the order in which perf reports them.
  enum Trait : uint8_t {
    kFirstLevelMiss,
    kFirstLevelAccess,
    kLastLevelMiss,
    kLastLevelAccess,
    kTlbMiss,
    kTlbAccess,
    kMispredicted,
    kRemoteAccess,
    kMemoryAccess,
    kTraitCount,
  };

  uint64_t data_address = 0;
  uint64_t physical_address = 0;
  uint64_t target = 0;           // of a branch
  uint64_t previous_target = 0;  // of the last branch that was taken before it, if that is known
  uint64_t data_source = 0;      // a perf_mem_data_src; 0 unless it is a load or a store
  uint16_t latency = 0;          // in cycles
  uint16_t traits = 0;           // a bit for each

  bool has(Trait trait) const { return (traits >> trait & 1) != 0; }
};

}  // namespace branchline::trace
