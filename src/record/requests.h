#pragma once

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "record/event_set.h"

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

// A hardware breakpoint on a function, which wakes the recorder without stopping the program.
class Trigger {
 public:
  // Throws Error if a process has no such function.
  Trigger(const Plan& recording, const std::vector<int32_t>& threads, Opener& opener,
          Warnings& warnings);

  std::vector<int> descriptors() const;
  // Whether the function was reached since the last call.
  bool has_fired();

 private:
  // The function's address differs between processes.
  struct Breakpoint {
    Plan plan;
    std::optional<EventSet> events;
  };

  std::vector<std::unique_ptr<Breakpoint>> breakpoints_;
};

}  // namespace branchline::record
