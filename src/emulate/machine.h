#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "emulate/code_map.h"
#include "emulate/protocol.h"
#include "emulate/trace_file.h"
#include "emulate/wakes.h"

namespace branchline::emulate {

// The trace of one CPU or one thread.
struct TraceBuffer {
  std::unique_ptr<Encoder> encoder;
  uint32_t index = 0;
  uint64_t collected = 0;    // bytes
  uint64_t piece_start = 0;  // the time from which it has not been collected
  uint64_t piece_round = 0;  // and the round in which that was
};

// A thread, as the simulated kernel sees it.
struct Task {
  TaskId id;
  TaskId parent;
  // Whoever runs the task keeps these two up to date.
  uint64_t clock = 0;
  uint64_t address = 0;  // of the next instruction

  uint64_t born = 0;
  uint64_t next_tick = 0;    // when the machine needs a turn
  uint64_t counted = 0;      // its work in user space is counted up to here
  uint64_t time_stated = 0;  // the last time that its trace gave exactly
  bool in_user = false;
  bool paused = false;
  bool on_cpu = false;
  bool has_left_to_wait = false;  // when it was last switched out
  size_t cpu = 0;                 // the present one, or else the last
  std::set<size_t> traced_on_cpus;
  TraceBuffer buffer;  // with --per-thread

  std::optional<PendingCall> call;
  LastWait last_wait;
  std::optional<uint64_t> asleep_since;  // the real time at which it was seen to wait in the call
};

// The simulated CPUs and their kernel. It schedules threads, gives them time, drives the trace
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

  // Goes to user space at task.address.
  void enter_user(Task& task);
  void run(Task& task, std::span<const Branch> branches);
  // For a task in user space whose clock has reached next_tick.
  void tick(Task& task);
  void system_call(Task& task);
  // Leaves user space, if it is there, before the instruction at task.address.
  void interrupt(Task& task, Cause cause = Cause::kInterrupt);

  void begin_call(Task& task, const CallStart& start);
  void end_call(Task& task, const CallEnd& end);
  // The task was seen to wait in its call. Others' trace need not wait for it any more.
  void fall_asleep(Task& task);
  // Makes a task wait that really did not, where its trace could not be decoded otherwise.
  void hold_until(Task& task, uint64_t time);
  // The task will not run before this, unless one that is earlier still wakes it.
  uint64_t earliest_time_of(const Task& task) const;

  // Call it for each thread of a process before code is replaced.
  void finish_old_code(Task& task);
  // And this one when code is added at `time`, where there was none.
  void pass_new_code(Task& task, uint64_t time);
  // After the task has caused a change of code.
  void return_from_change(Task& task);
  // Before the task runs code that is newer than the last time in its trace.
  void enter_code(Task& task, const CodeTimes& code);

  // Call it often. Simulated time alone would never write the trace of a program that mostly waits.
  void set_real_time(uint64_t now);
  // Writes out all that is not ahead of any thread.
  void finish_round();
  size_t cpu_count() const { return cpus_.size(); }

 private:
  enum class Leaves : uint8_t { kToWait, kHeldUp, kPreempted, kInKernel };

  struct Cpu {
    Task* task = nullptr;
    const Task* home_of = nullptr;  // the task that ran here last, while it lives
    uint64_t idle_since = 0;
    TraceBuffer buffer;
  };

  void add_cpu();
  Task& add_task(TaskId id, TaskId parent, uint64_t clock);
  TraceBuffer& buffer_of(Task& task);
  void spend(Task& task, uint64_t cycles);
  void count_work(Task& task);
  bool one_time_in(unsigned times);
  size_t choose_cpu(const Task& task);
  void switch_in(Task& task);
  void switch_out(Task& task, Leaves how);
  void give_way(Task& task, Leaves how);
  void pause(Task& task);
  void restate_time(Task& task);
  bool shares_sink() const { return hardware_.has_sink && !settings_.per_thread; }
  void end_piece(Task& task);
  void collect_trace(Task& task);
  void collect_trace(TraceBuffer& buffer, const Origin& origin);

  const FileSettings& settings_;
  const Protocol& protocol_;
  const Protocol::Description hardware_;
  TraceFile& file_;
  std::deque<Cpu> cpus_;
  std::map<int32_t, Task> tasks_;
  Wakes wakes_;
  uint32_t thread_buffers_ = 0;
  uint64_t random_ = 1;

  uint64_t latest_time_;
  uint64_t horizon_ = 0;  // nothing more can happen before it
  uint64_t rounds_ = 0;
  uint64_t work_ = 0;  // cycles of all threads in this round
  bool has_waited_ = false;
  uint64_t real_time_ = 0;
  uint64_t real_time_of_round_ = 0;
};

}  // namespace branchline::emulate
