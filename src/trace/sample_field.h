#pragma once

#include <cstdint>

namespace branchline::trace {

// What an Event::Kind::kSampleField holds. A sample has only some of them.
enum class SampleField : uint8_t {
  kAddress,   // of the instruction that was counted
  kCounters,  // a bit for each counter that asked for the sample
  kTime,      // in the stream's ticks
  kDataAddress,
  kDataSource,  // in the core's own code
  kLatency,     // in cycles
  kInstructionLatency,
  kTransaction,  // PERF_TXN_*
  // Once for each of the last branches, newest first.
  kBranchFrom,
  kBranchTo,
  kBranchFlags,   // as in perfdata::BranchEntry
  kRegisterAbi,   // PERF_SAMPLE_REGS_ABI_*
  kFirstRegister  // and 63 more, in perf's numbering and in that order
};

}  // namespace branchline::trace
