#pragma once

#include <cstdint>
#include <vector>

#include "query/code/code_map.h"

namespace branchline::query::code {

// Single instructions get a time only where the trace counts cycles.
enum class TimeUnit : uint8_t { kNone, kNanoseconds, kCycles };

struct FunctionCounts {
  const calls::Function* function;
  const symbols::Image* image;
  std::vector<const Instruction*> instructions;  // by position
  uint64_t count = 0;
  double time = 0;
};

// How often each instruction of the wanted functions ran, and where its branch went. The time
// between two readings of the clock is shared evenly among the instructions between them.
class Counts {
 public:
  // Decodes the part of the trace that `filter` keeps, and then has `functions` tell namesakes
  // apart. The session must have instruction trace.
  Counts(Session& session, const Filter& filter, calls::Functions& functions,
         CodeMap::Wanted is_wanted);

  // Those with the most instructions first.
  const std::vector<FunctionCounts>& functions() const { return functions_; }
  // Of all that the filter keeps, wanted or not.
  uint64_t instructions() const { return instructions_; }
  double time() const { return time_; }
  TimeUnit unit() const { return unit_; }
  const engine::Statistics& statistics() const { return statistics_; }
  CodeMap& code() { return code_; }

 private:
  void group_by_function();

  CodeMap code_;
  std::vector<FunctionCounts> functions_;
  uint64_t instructions_ = 0;
  double time_ = 0;
  TimeUnit unit_ = TimeUnit::kNone;
  engine::Statistics statistics_;
};

}  // namespace branchline::query::code
