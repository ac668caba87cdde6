#pragma once

#include <cstdint>
#include <deque>

#include "emulate/protocol.h"
#include "emulate/task.h"
#include "emulate/trace_file.h"

namespace branchline::emulate {

struct Cpu {
  Task* task = nullptr;
  const Task* home_of = nullptr;  // the task that ran here last, while it lives
  uint64_t idle_since = 0;
  TraceBuffer buffer;
};

// The simulated CPUs, and the choice of one for a task.
class Cpus {
 public:
  Cpus(const FileSettings& settings, const Protocol& protocol);

  // The CPU may have another task, which must then make way.
  size_t choose(const Task& task, bool migrates);
  void leave_home(const Task& task);

  Cpu& operator[](size_t index) { return cpus_[index]; }
  const std::deque<Cpu>& all() const { return cpus_; }
  size_t size() const { return cpus_.size(); }

 private:
  void add();

  const FileSettings& settings_;
  const Protocol& protocol_;
  std::deque<Cpu> cpus_;
};

}  // namespace branchline::emulate
