#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "emulate/channel.h"
#include "emulate/code_map.h"
#include "emulate/machine.h"

namespace branchline::emulate {

// Turns one thread's visits to blocks into branches, counts and time. A block is settled when the
// next address is known.
class Flow {
 public:
  Flow(const Channel& channel, Machine& machine, Task& task, CodeMap& code)
      : channel_(channel), machine_(machine), task_(task), code_(code) {}

  // Takes the words up to the first message, and returns their number.
  size_t run(std::span<const uint64_t> words);
  // The thread is about to execute `address`.
  void reach(uint64_t address);
  void system_call();
  // A signal has come before the instruction at `address`.
  void signal(uint64_t address, int number);
  // Notes the thread's use of the code that it is in, since that may change.
  void leave_code();
  // The thread has died where it is.
  void stop();

  uint64_t instructions() const { return instructions_; }

 private:
  struct Visit {
    const Block* block = nullptr;
    unsigned mark = 0;
  };

  size_t follow(std::span<const uint64_t> words);
  const std::string* trigger_in(Visit visit) const;
  void fire_trigger();
  bool leads_to(Visit visit, uint64_t address) const;
  void execute(const Block& block, unsigned end);
  void add_branch(const Block& block, uint64_t to);
  void arrive(uint64_t address);
  bool is_in_place(uint64_t address) const;
  void be_in_user(uint64_t address);
  void prepare_to_run(uint64_t address);
  void wait_for_code(uint64_t target);
  void flush();

  const Channel& channel_;
  Machine& machine_;
  Task& task_;
  CodeMap& code_;

  Visit unsettled_;
  const std::string* trigger_ = nullptr;  // that this visit has reached
  CodeMap::TimedRange place_;
  std::vector<Branch> branches_;
  uint64_t instructions_ = 0;
};

}  // namespace branchline::emulate
