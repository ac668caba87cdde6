#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "emulate/protocol.h"
#include "emulate/trace_file.h"

namespace branchline::emulate {

// The trace of one CPU or one thread.
struct TraceBuffer {
  std::unique_ptr<Encoder> encoder;
  uint32_t index = 0;
  std::vector<uint8_t> unwritten;
  uint64_t written = 0;
};

// A thread, as the simulated kernel sees it.
struct Task {
  TaskId id;
  TaskId parent;
  // Whoever runs the task keeps these two up to date.
  uint64_t clock = 0;
  uint64_t address = 0;  // of the next instruction

  uint64_t next_tick = 0;  // when the timer interrupts it
  bool in_user = false;
  bool on_cpu = false;
  size_t cpu = 0;                       // the present one, or else the last
  std::vector<bool> has_traced_on_cpu;  // by index
  TraceBuffer buffer;                   // with --per-thread
};

// The simulated CPUs and their kernel. It schedules threads, gives them time, drives the trace
// hardware and writes the records that a real kernel would.
//
// Each thread has a clock of its own, so threads overlap in time. Clocks only meet where threads
// can have affected each other: in system calls, at changes to code, and at the end of a round.
class Machine {
 public:
  Machine(const FileSettings& settings, const Protocol& protocol, TraceFile& file);

  // A task that no traced one has made.
  Task& start(TaskId id);
  Task& fork(Task& parent, TaskId child);
  void rename(Task& task, const std::string& name, bool exec);
  void map(Task& task, const Mapping& mapping);
  // Notes that the real clocks had reached these values before what the process runs next.
  void checkpoint(Task& task, uint64_t monotonic, uint64_t ticks);
  void exit(Task& task);

  // Goes to user space at task.address.
  void enter_user(Task& task);
  void run(Task& task, std::span<const Branch> branches);
  void system_call(Task& task);
  void return_from_system_call(Task& task);
  // Leaves user space, if it is there, before the instruction at task.address.
  void interrupt(Task& task, Cause cause = Cause::kInterrupt);
  void timer_tick(Task& task);

  // Writes out all the trace so far.
  void finish_round();
  // Changes whenever any thread runs.
  uint64_t progress() const;
  bool has_unwritten() const { return latest_time_ >= last_round_end_; }

 private:
  struct Cpu {
    Task* task = nullptr;
    uint64_t idle_since = 0;
    TraceBuffer buffer;
  };

  Task& add_task(TaskId id, TaskId parent, uint64_t clock);
  void change_code(Task& task, const std::function<void(const Origin&)>& write_record);
  TraceBuffer& buffer_of(Task& task);
  void spend(Task& task, uint64_t cycles);
  bool one_time_in(unsigned times);
  size_t choose_cpu(const Task& task);
  void switch_in(Task& task);
  void switch_out(Task& task, bool preempted);
  void wait_until(Task& task, uint64_t time);
  bool shares_sink() const { return has_sink_ && !settings_.per_thread; }
  void collect_trace(Task& task);
  void collect_trace(TraceBuffer& buffer, const Origin& origin);
  void write_trace(TraceBuffer& buffer, int32_t tid, int32_t cpu);

  const FileSettings& settings_;
  const Protocol& protocol_;
  const bool has_sink_;
  TraceFile& file_;
  std::vector<Cpu> cpus_;
  std::map<int32_t, Task> tasks_;
  int32_t first_pid_ = 0;
  uint32_t thread_buffers_ = 0;
  uint64_t random_ = 1;

  uint64_t latest_time_;
  uint64_t latest_system_call_ = 0;
  uint64_t last_round_end_;
  uint64_t earliest_allowed_ = 0;  // by the rounds already written
};

}  // namespace branchline::emulate
