#pragma once

#include <cstdint>
#include <vector>

#include "base/descriptor.h"

namespace branchline::record {

// Switches on the marks of branchline/mark.h in a process that is already running, and later off
// again. That needs the same permission as a debugger does.
class MarkSwitch {
 public:
  explicit MarkSwitch(int32_t pid);
  MarkSwitch(const MarkSwitch&) = delete;
  ~MarkSwitch();

  bool has_failed() const { return !flags_.empty() && !memory_; }

 private:
  void change(int32_t from, int32_t to) const;

  std::vector<uint64_t> flags_;  // their addresses
  Descriptor memory_;
};

}  // namespace branchline::record
