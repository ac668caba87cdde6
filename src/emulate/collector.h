#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/warnings.h"
#include "emulate/channel.h"
#include "emulate/flow.h"
#include "emulate/left_stacks.h"
#include "emulate/machine.h"

namespace branchline::emulate {

// Reads every thread's ring and plays it on the simulated machine, with the messages of all
// threads in the order in which they were sent.
class Collector {
 public:
  Collector(Channel& channel, Machine& machine, TraceFile& file, Warnings& warnings)
      : channel_(channel), machine_(machine), file_(file), warnings_(warnings) {}

  // Takes what is in the rings now.
  void drain();
  // Looks for what the rings cannot tell: threads that sleep, and processes that have died.
  void inspect();
  // Ends the recording, and leaves any process that is still alive to run on.
  void finish();

  uint64_t instructions() const { return instructions_; }
  uint64_t threads() const { return threads_started_; }
  uint64_t programs() const { return programs_started_; }

 private:
  struct Process {
    std::string name;
    CodeMap code;
    bool has_jit_dump = false;
    std::set<int32_t> threads;
    LeftStacks left_stacks;
    uint64_t end = 0;  // the time of its exit, once that is known
  };
  struct Thread {
    Task& task;
    Flow flow;
    Ring* ring = nullptr;
    enum class Call : uint8_t { kOther, kClone, kUntracedExec } call = Call::kOther;
    uint64_t call_at_inspection = 0;  // its number
  };

  Thread* thread_of(const Ring& ring);
  std::optional<Message> run_to_message(Ring& ring, uint64_t head);
  void handle(Ring& ring, const Message& message);
  void handle_in_thread(Thread& thread, const Message& message);
  void switch_stack(Thread& thread, const Message& message);
  void map_code(Thread& thread, const Message& message);
  void checkpoint(Thread& thread, uint64_t monotonic, uint64_t ticks);
  Origin change_code(Thread& thread, const std::function<CodeMap::Change(uint64_t)>& date);
  uint64_t latest_clock_in(const Process& process) const;
  Thread& add_thread(Task& task);
  void exec(Ring& ring, const std::string& name);
  void start_thread(Ring& ring);
  Thread& make_thread(Thread& creator, int32_t tid);
  void fork(Ring& ring, int32_t parent_tid, int32_t child);
  void stop_flow(Thread& thread);
  uint64_t end_thread(int32_t tid);
  // Tells the user, and the recording, of something that is not in the trace.
  void lose(const std::string& what, const std::string& detail);
  void end_process(int32_t pid);

  Channel& channel_;
  Machine& machine_;
  TraceFile& file_;
  Warnings& warnings_;
  std::map<int32_t, Process> processes_;
  std::map<int32_t, Thread> threads_;
  std::set<int32_t> half_reported_forks_;
  std::set<int32_t> unconfirmed_threads_;  // whose creators have not yet returned
  uint64_t instructions_ = 0;
  uint64_t threads_started_ = 0;
  uint64_t programs_started_ = 0;
};

}  // namespace branchline::emulate
