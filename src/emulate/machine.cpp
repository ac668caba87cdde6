#include "emulate/machine.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace branchline::emulate {
namespace {

constexpr uint64_t kUptimeAtStart = 1000 * kCyclesPerSecond;
constexpr uint64_t kTickCycles = kCyclesPerSecond / 1000;

// Time in the kernel. Each step is long enough to keep records and trace apart in nanoseconds.
constexpr uint64_t kEntryCycles = 600;
constexpr uint64_t kReturnCycles = 600;
constexpr uint64_t kRecordCycles = 300;
constexpr uint64_t kSwitchCycles = 1500;
constexpr uint64_t kLongestWaitOnCpu = 6000;

// Other work on the machine takes the CPU away now and then, and the thread may come back on
// another. The choices follow a fixed sequence, so that one thread gives the same trace each time.
constexpr unsigned kSystemCallsPerSwitch = 16;
constexpr unsigned kTicksPerSwitch = 4;
constexpr unsigned kSwitchesPerMigration = 2;
constexpr uint64_t kCyclesAway = 30'000;

Origin origin_of(const Task& task) { return {task.id, task.cpu, task.clock}; }

}  // namespace

Machine::Machine(const FileSettings& settings, const Protocol& protocol, TraceFile& file)
    : settings_(settings),
      protocol_(protocol),
      has_sink_(protocol.describe().has_sink),
      file_(file),
      cpus_(settings.cpus.size()),
      latest_time_(kUptimeAtStart),
      last_round_end_(kUptimeAtStart) {
  for (uint32_t index = 0; index < cpus_.size(); ++index) {
    cpus_[index].buffer = {protocol.make_encoder(), index};
  }
}

Task& Machine::add_task(TaskId id, TaskId parent, uint64_t clock) {
  Task& task = tasks_[id.tid] = {.id = id, .parent = parent, .clock = clock};
  task.has_traced_on_cpu.resize(cpus_.size());
  if (settings_.per_thread) task.buffer = {protocol_.make_encoder(), thread_buffers_++};
  return task;
}

TraceBuffer& Machine::buffer_of(Task& task) {
  return settings_.per_thread ? task.buffer : cpus_[task.cpu].buffer;
}

void Machine::spend(Task& task, uint64_t cycles) {
  task.clock += cycles;
  latest_time_ = std::max(latest_time_, task.clock);
}

bool Machine::one_time_in(unsigned times) {
  random_ = random_ * 6364136223846793005 + 1442695040888963407;  // Knuth's MMIX generator
  return (random_ >> 33) % times == 0;
}

Task& Machine::start(TaskId id) {
  if (first_pid_ == 0) first_pid_ = id.pid;
  return add_task(id, {getpid(), getpid()}, latest_time_);
}

Task& Machine::fork(Task& parent, TaskId child) {
  // A new thread does not know which one made it, so `parent` may be anywhere.
  wait_until(parent, latest_system_call_);
  interrupt(parent);
  switch_in(parent);
  spend(parent, kRecordCycles);
  file_.fork(origin_of(parent), child);
  Task& task = add_task(child, parent.id, parent.clock + kRecordCycles);
  task.cpu = parent.cpu;
  return task;
}

void Machine::rename(Task& task, const std::string& name, bool exec) {
  switch_in(task);
  spend(task, kRecordCycles);
  file_.comm(origin_of(task), name, exec);
}

void Machine::map(Task& task, const Mapping& mapping) {
  change_code(task, [&](const Origin& origin) { file_.mmap(origin, mapping); });
}

void Machine::checkpoint(Task& task, uint64_t monotonic, uint64_t ticks) {
  // CoreSight is decoded in pieces, each with the code as it was when the piece ended.
  if (has_sink_) switch_out(task, true);
  change_code(task, [&](const Origin& origin) { file_.checkpoint(origin, monotonic, ticks); });
}

// The process's other threads stop meanwhile. What they ran before then has an earlier time than
// the record, and what they run afterwards a later one.
void Machine::change_code(Task& task, const std::function<void(const Origin&)>& write_record) {
  std::vector<Task*> others;
  uint64_t stopped = 0;
  for (auto& [tid, other] : tasks_) {
    if (other.id.pid != task.id.pid || &other == &task) continue;
    switch_out(other, true);
    stopped = std::max(stopped, other.clock);
    others.push_back(&other);
  }
  interrupt(task);
  wait_until(task, stopped);
  switch_in(task);
  spend(task, kRecordCycles);
  write_record(origin_of(task));
  spend(task, kRecordCycles);
  buffer_of(task).encoder->restate_time(task.clock);
  for (Task* other : others) other->clock = task.clock;
}

void Machine::exit(Task& task) {
  switch_out(task, false);
  // Without times, perf decodes a thread's trace on meeting its EXIT record.
  if (settings_.per_thread) write_trace(task.buffer, task.id.tid, -1);
  task.clock = std::max(task.clock, earliest_allowed_);
  spend(task, kRecordCycles);
  file_.exit(origin_of(task), task.parent);
  latest_system_call_ = std::max(latest_system_call_, task.clock);
  tasks_.erase(int32_t{task.id.tid});
}

void Machine::enter_user(Task& task) {
  // Not only ticks: threads that never run for long must not hold up the output.
  if (latest_time_ / kTickCycles > last_round_end_ / kTickCycles) finish_round();
  switch_in(task);
  spend(task, kReturnCycles);
  buffer_of(task).encoder->enter_user(task.clock, task.address);
  task.in_user = true;
  task.next_tick = (task.clock / kTickCycles + 1) * kTickCycles;
}

void Machine::run(Task& task, std::span<const Branch> branches) {
  buffer_of(task).encoder->run(branches);
}

void Machine::system_call(Task& task) {
  buffer_of(task).encoder->system_call(task.clock, task.address);
  task.in_user = false;
  spend(task, kEntryCycles);
  latest_system_call_ = std::max(latest_system_call_, task.clock);
}

// Any call made so far, by any thread, may be what this one waited for.
void Machine::return_from_system_call(Task& task) {
  wait_until(task, latest_system_call_);
  if (one_time_in(kSystemCallsPerSwitch)) wait_until(task, task.clock + kCyclesAway);
}

void Machine::interrupt(Task& task, Cause cause) {
  if (!std::exchange(task.in_user, false)) return;
  buffer_of(task).encoder->interrupt(task.clock, task.address, cause);
  spend(task, kEntryCycles);
}

void Machine::timer_tick(Task& task) {
  interrupt(task);
  if (!one_time_in(kTicksPerSwitch)) return;
  switch_out(task, true);
  spend(task, kCyclesAway);
}

void Machine::wait_until(Task& task, uint64_t time) {
  if (time > task.clock + kLongestWaitOnCpu) switch_out(task, task.in_user);
  if (!task.in_user) task.clock = std::max(task.clock, time);
}

// An idle CPU if there is one. Otherwise that of a thread in the kernel, and the earliest at that.
size_t Machine::choose_cpu(const Task& task) {
  const size_t wanted = task.cpu + (one_time_in(kSwitchesPerMigration) ? 1 : 0);
  const auto cost = [&](const Cpu& cpu) {
    if (cpu.task != nullptr) return std::tuple(1 + (cpu.task->in_user ? 1 : 0), cpu.task->clock);
    return std::tuple(0, std::max(cpu.idle_since, task.clock));
  };
  size_t best = wanted % cpus_.size();
  for (size_t step = 1; step < cpus_.size(); ++step) {
    const size_t index = (wanted + step) % cpus_.size();
    if (cost(cpus_[index]) < cost(cpus_[best])) best = index;
  }
  return best;
}

void Machine::switch_in(Task& task) {
  if (task.on_cpu) return;
  task.cpu = choose_cpu(task);
  Cpu& cpu = cpus_[task.cpu];
  if (cpu.task != nullptr) switch_out(*cpu.task, cpu.task->in_user);
  cpu.task = &task;
  task.on_cpu = true;
  task.clock = std::max({task.clock, cpu.idle_since, earliest_allowed_});
  file_.switch_in(origin_of(task));
  spend(task, kSwitchCycles);
  auto has_traced = task.has_traced_on_cpu[settings_.per_thread ? 0 : task.cpu];
  if (!has_traced) file_.itrace_start(origin_of(task));
  has_traced = true;
  spend(task, kRecordCycles);
  buffer_of(task).encoder->start(task.clock, task.cpu, task.id.tid);
}

void Machine::switch_out(Task& task, bool preempted) {
  if (!std::exchange(task.on_cpu, false)) return;
  interrupt(task);
  spend(task, kSwitchCycles);
  buffer_of(task).encoder->stop(task.clock);
  collect_trace(task);
  spend(task, kSwitchCycles);
  file_.switch_out(origin_of(task), preempted);
  spend(task, kSwitchCycles);
  cpus_[task.cpu].task = nullptr;
  cpus_[task.cpu].idle_since = task.clock;
}

void Machine::collect_trace(Task& task) {
  spend(task, 0);
  if (!shares_sink()) collect_trace(buffer_of(task), origin_of(task));
}

void Machine::collect_trace(TraceBuffer& buffer, const Origin& origin) {
  const std::vector<uint8_t> trace = buffer.encoder->take();
  if (trace.empty()) return;
  file_.aux(origin, buffer.written + buffer.unwritten.size(), trace.size());
  buffer.unwritten.insert(buffer.unwritten.end(), trace.begin(), trace.end());
}

void Machine::write_trace(TraceBuffer& buffer, int32_t tid, int32_t cpu) {
  const std::vector<uint8_t> trace = std::exchange(buffer.unwritten, {});
  if (trace.empty()) return;
  file_.writer().write_auxtrace({.offset = buffer.written,
                                 .reference = latest_time_,
                                 .index = buffer.index,
                                 .tid = tid,
                                 .cpu = cpu},
                                trace);
  buffer.written += trace.size();
}

uint64_t Machine::progress() const {
  uint64_t sum = latest_time_;
  for (const auto& [tid, task] : tasks_) sum += task.clock;
  return sum;
}

// A reader of a pipe takes all that is older than the end of the previous round to be complete.
// A thread that is further behind must skip ahead.
void Machine::finish_round() {
  for (const Cpu& cpu : cpus_) {
    if (cpu.task == nullptr) continue;
    if (has_sink_ || cpu.task->clock <= last_round_end_) {
      switch_out(*cpu.task, cpu.task->in_user);
    } else {
      collect_trace(*cpu.task);
    }
  }
  // A shared sink is emptied into the buffer of the last CPU to stop.
  if (shares_sink()) collect_trace(cpus_.back().buffer, {{0, 0}, cpus_.size() - 1, latest_time_});
  for (auto& [tid, task] : tasks_) write_trace(task.buffer, tid, -1);
  for (Cpu& cpu : cpus_) write_trace(cpu.buffer, first_pid_, settings_.cpus[cpu.buffer.index]);
  file_.writer().finish_round();
  earliest_allowed_ = std::exchange(last_round_end_, latest_time_ + kRecordCycles);
  if (shares_sink()) earliest_allowed_ = last_round_end_;  // a sink fills in order of time
}

}  // namespace branchline::emulate
