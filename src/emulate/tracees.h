#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "emulate/channel.h"
#include "emulate/code_map.h"
#include "emulate/flow.h"
#include "emulate/go_timers.h"
#include "emulate/left_stacks.h"
#include "emulate/machine.h"

namespace branchline::emulate {

struct Process {
  struct Joinable {
    uint64_t end = 0;
    int32_t joiner = 0;
  };

  std::string name;
  CodeMap code;
  bool has_jit_dump = false;
  std::set<int32_t> threads;
  std::map<uint64_t, Joinable> joinable;  // by Thread::handle
  LeftStacks left_stacks;
  GoTimers timers;
  uint64_t end = 0;         // the time of its exit, once that is known
  bool has_exited = false;  // by a system call, and so not of a signal
};

struct Thread {
  Task& task;
  Flow flow;
  Ring* ring = nullptr;
  enum class Call : uint8_t { kOther, kClone, kUntracedExec } call = Call::kOther;
  uint64_t call_at_inspection = 0;  // its number
  uint64_t handle = 0;              // an address within what its pthread_t points to
  uint64_t goroutine = 0;
};

// The traced processes and threads, from their start to their end.
class Tracees {
 public:
  Tracees(const Channel& channel, Machine& machine) : channel_(channel), machine_(machine) {}

  // Null if there is none.
  Thread* find(int32_t tid);
  Thread* owner_of(const Ring& ring);
  Process& process_of(const Thread& thread) { return processes_[thread.task.id.pid]; }
  const std::map<int32_t, Process>& processes() const { return processes_; }
  std::map<int32_t, Thread>& threads() { return threads_; }

  void exec(Ring& ring, const std::string& name);
  void start_thread(Ring& ring);
  // The creator's call has returned.
  void confirm_thread(Thread& creator, int32_t tid, uint64_t handle);
  // `descriptor` is a pthread_t. The joiner does not go on before that thread has ended.
  void join(Thread& joiner, uint64_t descriptor);
  void fork(Ring& ring, int32_t parent_tid, int32_t child);
  void exit(Thread& thread, bool ends_process);
  void end_process(int32_t pid);
  void end_all();

  uint64_t instructions() const { return instructions_; }
  uint64_t threads_started() const { return threads_started_; }
  uint64_t programs_started() const { return programs_started_; }

 private:
  Thread& add_thread(Task& task);
  Thread& make_thread(Thread& creator, int32_t tid);
  uint64_t latest_clock_in(const Process& process) const;
  void stop_flow(Thread& thread);
  uint64_t end_thread(int32_t tid);

  const Channel& channel_;
  Machine& machine_;
  std::map<int32_t, Process> processes_;
  std::map<int32_t, Thread> threads_;
  std::set<int32_t> half_reported_forks_;
  // Those whose creators have not yet returned, each with the time of its end or 0.
  std::map<int32_t, uint64_t> unconfirmed_threads_;
  uint64_t instructions_ = 0;
  uint64_t threads_started_ = 0;
  uint64_t programs_started_ = 0;
};

}  // namespace branchline::emulate
