#pragma once

#include <cstdint>
#include <functional>

#include "base/warnings.h"
#include "emulate/machine.h"
#include "emulate/trace_file.h"
#include "emulate/tracees.h"

namespace branchline::emulate {

// Records a process's new code, at a time at which the trace of each of its threads decodes.
class CodeChanges {
 public:
  CodeChanges(Tracees& tracees, Machine& machine, TraceFile& file, Warnings& warnings)
      : tracees_(tracees), machine_(machine), file_(file), warnings_(warnings) {}

  // Handles kMapped, and answers it.
  void map(Thread& thread, const Message& message);
  // Generated code may have changed.
  void checkpoint(Thread& thread, uint64_t monotonic, uint64_t ticks);

 private:
  Origin change(Thread& thread, const std::function<CodeMap::Change(uint64_t)>& date);
  void pass_new_code(Task& task, uint64_t time);

  Tracees& tracees_;
  Machine& machine_;
  TraceFile& file_;
  Warnings& warnings_;
};

}  // namespace branchline::emulate
