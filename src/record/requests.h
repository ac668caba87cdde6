#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "base/descriptor.h"

// The ways in which a running recorder is told to act. Each has descriptors to wait on.
namespace branchline::record {

// Takes signals as input, so that none interrupts a write or slips in before a wait.
class Signals {
 public:
  Signals();
  // From then on SIGINT and SIGTERM end the recorder again.
  void release() const;

  const sigset_t& earlier_mask() const { return earlier_mask_; }
  int descriptor() const { return descriptor_.get(); }
  // 0 if none is pending.
  int next() const;

 private:
  sigset_t earlier_mask_;
  Descriptor descriptor_;
};

// perf's --control: lines of text come in, and each is acknowledged.
class Control {
 public:
  // "fifo:COMMANDS[,ACKS]", "fd:COMMANDS[,ACKS]", or empty for none. Throws Error.
  explicit Control(const std::string& text);

  // -1 if there is none, or if the other side has closed it.
  int descriptor() const { return commands_.get(); }
  // Call it only when the descriptor is ready.
  std::vector<std::string> read_commands();
  void acknowledge() const;

 private:
  Descriptor commands_;
  Descriptor acks_;
  std::string unfinished_;
};

}  // namespace branchline::record
