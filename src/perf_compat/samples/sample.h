#pragma once

#include <cstdint>

#include "history/history.h"
#include "isa/branch_flags.h"
#include "isa/instruction.h"
#include "perfdata/sample.h"

namespace branchline::perf_compat::samples {

// What commands consume: a recorded sample, or one synthesized from trace.
struct Sample : perfdata::Sample {
  const history::Thread* thread = nullptr;  // never null for a consumer
  // How many identical samples this one stands for. Above 1 only if the consumer allowed it.
  uint64_t repeats = 1;
  // A filter on threads, files or symbols rejected it. Set only if the consumer asked to see those.
  bool hidden = false;

  // The rest comes from trace only.
  isa::BranchFlags flags = 0;
  Bytes instruction;  // empty unless the decoder had it at hand
  isa::InstructionSet instruction_set = isa::InstructionSet::kOfImage;
  uint32_t call_depth = 0;  // after the branch
  uint64_t epoch = 0;       // differs between parts of the trace that do not continue each other
  bool has_call_stack = false;
  // Since the last sample of this event that had them; 0 if the trace does not tell.
  uint64_t instructions = 0;
  uint64_t cycles = 0;
};

// What differs between the samples of a run of branches.
struct Branch {
  static constexpr size_t kMostAtOnce = 256;

  uint64_t from;
  uint64_t to;
  uint64_t time;
  uint32_t call_depth;
  isa::BranchFlags flags;
  perfdata::CpuMode mode;

  void describe(Sample& sample) const {
    sample.ip = from;
    sample.addr = to;
    sample.time = time;
    sample.call_depth = call_depth;
    sample.flags = flags;
    sample.mode = mode;
  }
};

}  // namespace branchline::perf_compat::samples
