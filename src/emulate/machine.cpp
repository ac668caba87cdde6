#include "emulate/machine.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace branchline::emulate {
namespace {

constexpr uint64_t kUptimeAtStart = 1000 * kCyclesPerSecond;
constexpr uint64_t kTickCycles = kCyclesPerSecond / 1000;
constexpr uint64_t kNanosecondsPerWaitingRound = 100'000'000;
constexpr size_t kSinkSize = 8 << 20;
constexpr size_t kKeptPieceSize = 16 << 10;  // a keeper can cut trace only between pieces

// Time in the kernel. Each step is long enough to keep records and trace apart in nanoseconds.
constexpr uint64_t kEntryCycles = 600;
constexpr uint64_t kReturnCycles = 600;
constexpr uint64_t kRecordCycles = 300;
constexpr uint64_t kSwitchCycles = 1500;
constexpr uint64_t kLongestWaitOnCpu = 6000;
// To leave the CPU from user space takes a made-up interrupt, so a short wait there is a stall.
constexpr uint64_t kLongestStall = cycles_in(300'000);

Origin origin_of(const Task& task) { return {task.id, task.cpu, task.clock}; }

uint64_t tick_after(uint64_t time) { return (time / kTickCycles + 1) * kTickCycles; }

}  // namespace

Machine::Machine(const FileSettings& settings, const Protocol& protocol, TraceFile& file)
    : settings_(settings),
      protocol_(protocol),
      hardware_(protocol.describe()),
      file_(file),
      noise_(settings.noise),
      cpus_(settings, protocol),
      latest_time_(kUptimeAtStart) {}

Task& Machine::add_task(TaskId id, TaskId parent, uint64_t clock) {
  Task& task = tasks_[id.tid] = {.id = id, .parent = parent, .clock = clock, .born = clock};
  task.last_wait.time = clock;
  if (settings_.per_thread) task.buffer = {protocol_.make_encoder(), thread_buffers_++};
  return task;
}

TraceBuffer& Machine::buffer_of(Task& task) {
  return settings_.per_thread ? task.buffer : cpus_[task.cpu].buffer;
}

void Machine::spend(Task& task, uint64_t cycles) {
  task.clock += cycles;
  work_ += cycles;
  latest_time_ = std::max(latest_time_, task.clock);
}

void Machine::count_work(Task& task) {
  work_ += task.clock - std::exchange(task.counted, task.clock);
}

Task& Machine::start(TaskId id) {
  return add_task(id, {getpid(), getpid()}, std::max(latest_time_, horizon_));
}

Task& Machine::fork(Task& parent, TaskId child, uint64_t not_before) {
  if (!parent.in_user) spend(parent, kRecordCycles);
  const uint64_t time = std::max({parent.clock, not_before + kCyclesApart, horizon_});
  file_.fork({parent.id, parent.cpu, time}, child);
  if (child.pid == child.tid) wakes_.start_process(child.pid);
  Task& task = add_task(child, parent.id, time + kRecordCycles);
  task.cpu = parent.cpu;
  return task;
}

void Machine::rename(Task& task, const std::string& name, bool exec) {
  switch_in(task);
  spend(task, kRecordCycles);
  file_.comm(origin_of(task), name, exec);
}

uint64_t Machine::exit(Task& task, uint64_t not_before) {
  switch_out(task, Leaves::kInKernel);
  // Without times, perf decodes a thread's trace on meeting its EXIT record.
  if (Backlog* backlog = file_.backlog(); backlog != nullptr && !hardware_.timed) {
    backlog->write_trace(task.buffer.index);
  }
  task.clock = std::max({task.clock, not_before, horizon_});
  spend(task, kRecordCycles);
  file_.exit(origin_of(task), task.parent);
  cpus_.leave_home(task);
  const uint64_t end = task.clock;
  tasks_.erase(int32_t{task.id.tid});
  return end;
}

void Machine::note_death(Task& task, int signal) {
  file_.death({task.id, task.cpu, std::max(task.clock, horizon_)}, signal);
}

void Machine::enter_user(Task& task) {
  // Not only at ticks: threads that never run for long must not hold up the output.
  if (work_ >= kTickCycles) finish_round();
  switch_in(task);
  if (is_piece_full(task)) hardware_.has_sink ? end_piece(task) : collect_trace(task);
  if (hardware_.has_sink && buffer_of(task).piece_round != rounds_) end_piece(task);
  spend(task, std::exchange(task.paused, false) ? kCyclesApart : kReturnCycles);
  buffer_of(task).encoder->enter_user(task.clock, task.address);
  task.in_user = true;
  task.counted = task.clock;
  task.next_tick = tick_after(task.clock);
}

void Machine::run(Task& task, std::span<const Branch> branches) {
  buffer_of(task).encoder->run(branches);
  if (is_piece_full(task)) task.next_tick = 0;
}

bool Machine::is_piece_full(Task& task) {
  return keeper() != nullptr && buffer_of(task).encoder->piece_size() >= kKeptPieceSize;
}

void Machine::tick(Task& task) {
  if (is_piece_full(task)) {
    task.next_tick = tick_after(task.counted);
    hardware_.has_sink ? end_piece(task) : collect_trace(task);
    if (shares_sink()) finish_round();
    if (!task.in_user || task.clock < task.next_tick) return;
  }
  if (settings_.noise) {
    interrupt(task);
    if (noise_.preempts_at_tick()) give_way(task, Leaves::kPreempted);
    return;
  }
  count_work(task);
  task.next_tick = tick_after(task.clock);
  if (hardware_.has_sink && buffer_of(task).encoder->piece_size() >= kSinkSize) end_piece(task);
  if (work_ >= kTickCycles) finish_round();
}

void Machine::system_call(Task& task) {
  buffer_of(task).encoder->system_call(task.clock, task.address);
  task.in_user = false;
  count_work(task);
  spend(task, kEntryCycles);
}

void Machine::interrupt(Task& task, Cause cause) {
  if (!std::exchange(task.in_user, false)) return;
  buffer_of(task).encoder->interrupt(task.clock, task.address, cause);
  count_work(task);
  spend(task, task.paused ? kCyclesApart : kEntryCycles);
}

void Machine::pause(Task& task) {
  if (!task.in_user) return;
  task.paused = true;
  interrupt(task);
}

void Machine::begin_call(Task& task, const CallStart& start) {
  task.call = wakes_.begin(task.id, start, task.clock, task.last_wait);
}

void Machine::also_close(const Task& task, Condition closed) {
  if (task.call) wakes_.close(*task.call, closed);
}

void Machine::end_call(Task& task, const CallEnd& end) {
  task.asleep_since.reset();
  const std::optional<PendingCall> call = std::exchange(task.call, std::nullopt);
  if (!call) return;
  if (end.has_waited()) {
    switch_out(task, Leaves::kToWait);
    has_waited_ = true;
  }
  const auto [time, waker] = wakes_.finish(*call, end);
  wait_until(task, time);
  task.call_note.reset();
  if (!task.on_cpu && waker != 0) {
    file_.explain_switch({task.id, task.cpu, std::max(task.clock, horizon_)},
                         {.head = {.kind = perfdata::NoteKind::kWoken}, .value = id_of(waker)});
  }
  if (end.ending == Ending::kWorked) spend(task, cycles_in(end.length));
  if (end.has_waited() && call->start.awaits.kind() != Condition::Kind::kLock) {
    task.last_wait = {task.clock, end.real_time};
  }
  if (noise_.preempts_in_call()) give_way(task, Leaves::kPreempted);
}

void Machine::give_way(Task& task, Leaves how) {
  switch_out(task, how);
  task.clock += Noise::kCyclesAway;
}

void Machine::fall_asleep(Task& task) {
  switch_out(task, Leaves::kToWait);
  task.asleep_since = real_time_;
  has_waited_ = true;
}

void Machine::wait_until(Task& task, uint64_t time) {
  if (task.call) {
    task.call->not_before = std::max(task.call->not_before, time);
    return;
  }
  if (time > task.clock + (task.in_user ? kLongestStall : kLongestWaitOnCpu)) {
    switch_out(task, Leaves::kToWait);
  }
  task.clock = std::max(task.clock, time);
}

void Machine::hold_until(Task& task, uint64_t time) {
  if (time > task.clock + kLongestWaitOnCpu) switch_out(task, Leaves::kHeldUp);
  task.clock = std::max(task.clock, time);
}

uint64_t Machine::earliest_time_of(const Task& task) const {
  uint64_t time = std::max(task.clock, horizon_);
  if (task.call && task.asleep_since) {
    time = std::max(time, wakes_.earliest_end_of(*task.call, real_time_ - *task.asleep_since));
  }
  return time;
}

// Without times, CoreSight is decoded in pieces, each with the code as it was when the piece ended.
void Machine::finish_old_code(Task& task) {
  if (hardware_.has_sink && !hardware_.timed && task.on_cpu) end_piece(task);
}

void Machine::write_record(Task& task) {
  pause(task);
  spend(task, task.paused ? 2 * kCyclesApart : kRecordCycles);
}

void Machine::enter_code(Task& task, uint64_t valid_from) {
  pause(task);
  hold_until(task, valid_from + kCyclesApart);
  restate_time(task);
}

void Machine::restate_time(Task& task) {
  if (task.on_cpu) buffer_of(task).encoder->restate_time(task.clock);
  task.time_stated = task.clock;
}

void Machine::switch_in(Task& task) {
  if (task.on_cpu) return;
  task.clock = std::max(task.clock, horizon_);
  const size_t chosen = cpus_.choose(task, noise_.migrates());
  cpus_.leave_home(task);
  task.cpu = chosen;
  Cpu& cpu = cpus_[task.cpu];
  if (cpu.task != nullptr) {
    switch_out(*cpu.task, cpu.task->in_user ? Leaves::kPreempted : Leaves::kInKernel);
  }
  cpu.home_of = cpu.task = &task;
  task.on_cpu = true;
  task.clock = std::max(task.clock, cpu.idle_since);
  if (!settings_.per_thread || task.has_left_to_wait) file_.switch_in(origin_of(task));
  spend(task, kSwitchCycles);
  if (task.traced_on_cpus.insert(settings_.per_thread ? 0 : task.cpu).second) {
    file_.itrace_start(origin_of(task));
  }
  spend(task, kRecordCycles);
  TraceBuffer& buffer = buffer_of(task);
  buffer.encoder->start(task.clock, task.cpu, task.id.tid);
  buffer.piece_start = task.time_stated = task.clock;
  buffer.piece_round = rounds_;
}

void Machine::switch_out(Task& task, Leaves how) {
  if (!std::exchange(task.on_cpu, false)) return;
  interrupt(task);
  spend(task, kSwitchCycles);
  buffer_of(task).encoder->stop(task.clock);
  collect_trace(task);
  spend(task, kSwitchCycles);
  // perf writes no switches for a thread's own buffer, but a wait must not look like work.
  task.has_left_to_wait = how == Leaves::kToWait || how == Leaves::kHeldUp;
  if (!settings_.per_thread || task.has_left_to_wait) {
    if (task.call_note) file_.explain_switch(origin_of(task), *task.call_note);
    file_.switch_out(origin_of(task), how == Leaves::kHeldUp || how == Leaves::kPreempted);
  }
  spend(task, kSwitchCycles);
  cpus_[task.cpu].task = nullptr;
  cpus_[task.cpu].idle_since = task.clock;
}

// A sink can be read only while its source is stopped.
void Machine::end_piece(Task& task) {
  pause(task);
  TraceBuffer& buffer = buffer_of(task);
  buffer.encoder->stop(task.clock);
  collect_trace(task);
  buffer.encoder->start(task.clock, task.cpu, task.id.tid);
  buffer.piece_round = rounds_;
}

void Machine::collect_trace(Task& task) {
  spend(task, 0);
  if (!shares_sink()) collect_trace(buffer_of(task), origin_of(task));
}

void Machine::collect_trace(TraceBuffer& buffer, const Origin& origin) {
  const uint64_t start = std::exchange(buffer.piece_start, origin.time);
  std::vector<uint8_t> trace = buffer.encoder->take();
  if (trace.empty()) return;
  const uint64_t offset = std::exchange(buffer.collected, buffer.collected + trace.size());
  // Nobody decodes a sink's trace as it comes, so that need not be held back.
  file_.trace(origin, {buffer.index, offset, hardware_.has_sink ? 0 : start}, std::move(trace));
}

// An extra round shifts later sync points, so a program that never waits must not get one.
void Machine::set_real_time(uint64_t now) {
  wakes_.set_real_time(real_time_ = now);
  if (has_waited_ && now - real_time_of_round_ >= kNanosecondsPerWaitingRound) finish_round();
}

void Machine::finish_round() {
  for (const Cpu& cpu : cpus_.all()) {
    if (cpu.task != nullptr && !hardware_.has_sink) collect_trace(*cpu.task);
  }
  // A shared sink is emptied into the buffer of the last CPU.
  if (shares_sink())
    collect_trace(cpus_[cpus_.size() - 1].buffer, {{0, 0}, cpus_.size() - 1, latest_time_});
  uint64_t horizon = tasks_.empty() ? std::max(latest_time_, horizon_) : UINT64_MAX;
  for (const auto& [tid, task] : tasks_) horizon = std::min(horizon, earliest_time_of(task));
  horizon_ = horizon;
  file_.set_cpu_count(cpus_.size());
  Backlog* backlog = file_.backlog();
  if (backlog != nullptr) {
    backlog->finish_round(hardware_.timed && !tasks_.empty() ? horizon_ : UINT64_MAX);
  }
  ++rounds_;
  work_ = 0;
  has_waited_ = has_waited_ && backlog != nullptr && !backlog->empty();
  real_time_of_round_ = real_time_;
}

// As hardware is stopped for a snapshot, so that each thread's trace ends where the thread is.
void Machine::keep(perfdata::Trigger trigger, const Task* task) {
  for (const Cpu& cpu : cpus_.all()) {
    if (cpu.task != nullptr) hardware_.has_sink ? end_piece(*cpu.task) : pause(*cpu.task);
  }
  finish_round();
  if (task != nullptr) {
    trigger.pid = task->id.pid;
    trigger.tid = task->id.tid;
  }
  file_.keep(std::move(trigger), task != nullptr ? task->clock : latest_time_);
}

}  // namespace branchline::emulate
