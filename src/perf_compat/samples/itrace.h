#pragma once

#include <cstdint>
#include <string_view>

namespace branchline::perf_compat::samples {

// What to make of trace: perf's --itrace option.
struct Itrace {
  enum class Unit : uint8_t { kInstructions, kTicks, kNanoseconds };

  bool instructions = false;
  uint64_t period = 100'000;
  Unit unit = Unit::kNanoseconds;
  // With i1i, for the library: a sample stands for `period` instructions in a row. `ip` is the
  // first of them, and `addr` and `instruction` are the last.
  bool ranges = false;

  bool branches = false;
  bool calls = false;  // with either of these two, only those branches
  bool returns = false;
  bool transactions = false;
  bool ptwrites = false;
  bool power = false;
  bool aux_output = false;  // the samples that events with that term wrote into the trace
  // Of sampled operations: a bit for each trace::Operation::Trait. `branches` stands for one more.
  unsigned traits = 0;

  bool errors = false;
  bool overflow_errors = true;
  bool lost_data_errors = true;

  static constexpr unsigned kLongestStack = 1024;
  unsigned callchain_size = 0;
  bool chose_callchain_size = false;
  unsigned branch_stack_size = 0;
  // The recording's own samples get them too, unless they have their own.
  bool adds_callchains = false;
  bool adds_branch_stacks = false;
  uint64_t skip = 0;
  int quickness = 0;
  bool approximate_ipc = false;
  bool ignore_time = false;
  bool trusts_timestamps = false;
  // perf's way with CoreSight and branch stacks: where trace ends, one more sample shows the last
  // branches, and both they and the period start afresh.
  bool flushes_branch_stacks = false;
  bool adds_up = false;     // the periods will be added up to totals
  bool is_default = false;  // the command chose these, not the user

  bool adds_stacks() const { return adds_callchains || adds_branch_stacks; }
  // Adds to what is set, as perf does when the option is repeated. Throws UsageError.
  void add(std::string_view letters);
};

}  // namespace branchline::perf_compat::samples
