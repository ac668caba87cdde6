#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/warnings.h"
#include "emulate/channel.h"
#include "emulate/flow.h"
#include "emulate/machine.h"

namespace branchline::emulate {

// Reads every thread's ring and plays it on the simulated machine, with the messages of all
// threads in the order in which they were sent.
class Collector {
 public:
  Collector(Channel& channel, Machine& machine, Warnings& warnings)
      : channel_(channel), machine_(machine), warnings_(warnings) {}

  // Takes what is in the rings now.
  void drain();
  // Ends the threads of processes that died without a word.
  void reap();
  // Ends the recording, and leaves any process that is still alive to run on.
  void finish();

  uint64_t instructions() const { return instructions_; }
  uint64_t threads() const { return threads_started_; }
  uint64_t programs() const { return programs_started_; }

 private:
  struct Process {
    Handlers handlers;
    std::string name;
    bool has_jit_dump = false;
  };
  struct Thread {
    Task& task;
    Flow flow;
    Ring* ring = nullptr;
    bool in_exec = false;
  };

  Thread* thread_of(const Ring& ring);
  std::optional<Message> run_to_message(Ring& ring, uint64_t head);
  void handle(Ring& ring, const Message& message);
  void handle_in_thread(Thread& thread, const Message& message);
  void map_code(Thread& thread, uint64_t address);
  Thread& add_thread(Task& task);
  void exec(Ring& ring, const std::string& name);
  void start_thread(Ring& ring);
  void fork(Ring& ring, int32_t parent_tid, int32_t child);
  void stop_flow(Thread& thread);
  void end_thread(int32_t tid);
  void end_process(int32_t pid);

  Channel& channel_;
  Machine& machine_;
  Warnings& warnings_;
  std::map<int32_t, Process> processes_;
  std::map<int32_t, Thread> threads_;
  std::set<int32_t> half_reported_forks_;
  uint64_t instructions_ = 0;
  uint64_t threads_started_ = 0;
  uint64_t programs_started_ = 0;
};

}  // namespace branchline::emulate
