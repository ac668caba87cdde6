#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "emulate/channel.h"
#include "emulate/machine.h"

namespace branchline::emulate {

// A process's signal handlers.
class Handlers {
 public:
  void set(uint64_t signal, uint64_t address) {
    addresses_[signal % addresses_.size()] = address;
    filter_ |= bit_of(address);
  }

  bool contains(uint64_t address) const {
    return (filter_ & bit_of(address)) != 0 &&
           std::find(addresses_.begin(), addresses_.end(), address) != addresses_.end();
  }

  // What most likely brought the thread to this handler.
  Cause cause_of(uint64_t address) const;

 private:
  // Saves the search at nearly every return.
  static uint64_t bit_of(uint64_t address) { return uint64_t{1} << address % 61; }

  std::array<uint64_t, 64> addresses_{};
  uint64_t filter_ = 0;
};

// Turns one thread's visits to blocks into branches, counts and time.
//
// A block is settled when the next address is known. If the block cannot lead there, a signal came.
// Where its last branch went is then unknown until the handler returns, so the signal is placed at
// the last mark reached. For a fault that is exact; any other signal comes slightly early.
class Flow {
 public:
  Flow(const Channel& channel, Machine& machine, Task& task, const Handlers& handlers)
      : channel_(channel), machine_(machine), task_(task), handlers_(handlers) {}

  // Takes the words up to the first message, and returns their number.
  size_t run(std::span<const uint64_t> words);
  // The thread is about to execute `address`.
  void reach(uint64_t address);
  void system_call();
  void signal_return() { returning_ = true; }
  // The thread has died where it is.
  void stop();

  uint64_t instructions() const { return instructions_; }

 private:
  struct Visit {
    const Block* block = nullptr;
    unsigned mark = 0;
  };

  bool leads_to(Visit visit, uint64_t address) const;
  void execute(const Block& block, unsigned first, unsigned end);
  void add_branch(const Block& block, uint64_t to);
  void arrive(uint64_t address);
  void arrive_from_kernel(uint64_t address);
  void be_in_user();
  void flush();

  const Channel& channel_;
  Machine& machine_;
  Task& task_;
  const Handlers& handlers_;

  Visit unsettled_;
  std::vector<Visit> interrupted_;  // one for each handler that is running
  bool returning_ = false;
  bool reached_ = false;  // reach() has already dealt with the next block's address
  std::vector<Branch> branches_;
  uint64_t instructions_ = 0;
};

}  // namespace branchline::emulate
