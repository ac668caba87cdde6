#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "emulate/cpus.h"
#include "emulate/noise.h"
#include "emulate/protocol.h"
#include "emulate/task.h"
#include "emulate/trace_file.h"
#include "emulate/wakes.h"

namespace branchline::emulate {

// The simulated kernel. It schedules threads, gives them time, drives the trace
// hardware and writes the records that a real kernel would.
//
// Each thread has a clock of its own, which only its instructions and its own waits advance. So
// threads overlap in time, and their clocks can be far apart.
class Machine {
 public:
  Machine(const FileSettings& settings, const Protocol& protocol, TraceFile& file);

  // A task that no traced one has made.
  Task& start(TaskId id);
  Task& fork(Task& parent, TaskId child, uint64_t not_before = 0);
  void rename(Task& task, const std::string& name, bool exec);
  // Returns the time of its end.
  uint64_t exit(Task& task, uint64_t not_before);
  void note_death(Task& task, int signal);
  void end_process(int32_t pid, uint64_t time) { wakes_.end_process(pid, time); }

  // Goes to user space at task.address.
  void enter_user(Task& task);
  void run(Task& task, std::span<const Branch> branches);
  // For a task in user space whose clock has reached next_tick.
  void tick(Task& task);
  void system_call(Task& task);
  // Leaves user space, if it is there, before the instruction at task.address.
  void interrupt(Task& task, Cause cause = Cause::kInterrupt);

  void begin_call(Task& task, const CallStart& start);
  void also_close(const Task& task, Condition closed);
  void end_call(Task& task, const CallEnd& end);
  // The task was seen to wait in its call. Others' trace need not wait for it any more.
  void fall_asleep(Task& task);
  // The task needs something that is not there before `time`, so natively it would have waited.
  void wait_until(Task& task, uint64_t time);
  // Makes a task wait that really did not, where its trace could not be decoded otherwise.
  void hold_until(Task& task, uint64_t time);
  // The task will not run before this, unless one that is earlier still wakes it.
  uint64_t earliest_time_of(const Task& task) const;

  // An interrupt for the trace's own sake, which takes next to no time.
  void pause(Task& task);
  // The task writes a record in the kernel, or in a pause.
  void write_record(Task& task);
  // Gives the exact time in the task's trace.
  void restate_time(Task& task);
  // Call it for each thread of a process before code is replaced.
  void finish_old_code(Task& task);
  // Before the task runs code that is newer than the last time in its trace.
  void enter_code(Task& task, uint64_t valid_from);

  // Call it often. Simulated time alone would never write the trace of a program that mostly waits.
  void set_real_time(uint64_t now);
  // Writes out all that is not ahead of any thread.
  void finish_round();

  // Null unless only snapshots are kept.
  Keeper* keeper() const { return settings_.keeper; }
  // Hands it all trace so far. `task` is the one that is the cause, if any.
  void keep(perfdata::Trigger trigger, const Task* task);

 private:
  enum class Leaves : uint8_t { kToWait, kHeldUp, kPreempted, kInKernel };

  Task& add_task(TaskId id, TaskId parent, uint64_t clock);
  TraceBuffer& buffer_of(Task& task);
  void spend(Task& task, uint64_t cycles);
  void count_work(Task& task);
  void switch_in(Task& task);
  void switch_out(Task& task, Leaves how);
  void give_way(Task& task, Leaves how);
  bool shares_sink() const { return hardware_.has_sink && !settings_.per_thread; }
  bool is_piece_full(Task& task);
  void end_piece(Task& task);
  void collect_trace(Task& task);
  void collect_trace(TraceBuffer& buffer, const Origin& origin);

  const FileSettings& settings_;
  const Protocol& protocol_;
  const Protocol::Description hardware_;
  TraceFile& file_;
  Noise noise_;
  Cpus cpus_;
  std::map<int32_t, Task> tasks_;
  Wakes wakes_;
  uint32_t thread_buffers_ = 0;

  uint64_t latest_time_;
  uint64_t horizon_ = 0;  // nothing more can happen before it
  uint64_t rounds_ = 0;
  uint64_t work_ = 0;  // cycles of all threads in this round
  bool has_waited_ = false;
  uint64_t real_time_ = 0;
  uint64_t real_time_of_round_ = 0;
};

}  // namespace branchline::emulate
