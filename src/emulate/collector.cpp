#include "emulate/collector.h"

#include <fmt/format.h>

#include <utility>
#include <vector>

#include "emulate/rings.h"
#include "perfdata/clock_reading.h"
#include "perfdata/marks.h"

namespace branchline::emulate {
namespace {

std::string name_in(const Message& message) {
  const uint64_t words[] = {message.first, message.second, 0};
  return reinterpret_cast<const char*>(words);
}

}  // namespace

void Collector::drain() {
  const auto run = [&](const Ring& ring, std::span<const uint64_t> words) {
    Thread* thread = tracees_.owner_of(ring);
    return thread != nullptr ? thread->flow.run(words) : 1;
  };
  read_rings(channel_, {run, [&](Ring& ring, const Message& message) { handle(ring, message); }});
}

void Collector::handle(Ring& ring, const Message& message) {
  switch (message.notice()) {
    case Notice::kExec: return tracees_.exec(ring, name_in(message));
    case Notice::kThreadStart: return tracees_.start_thread(ring);
    case Notice::kFork: return tracees_.fork(ring, message.first, message.second);
    default:
      if (Thread* thread = tracees_.owner_of(ring)) handle_in_thread(*thread, message);
  }
}

void Collector::handle_in_thread(Thread& thread, const Message& message) {
  Task& task = thread.task;
  const auto [header, first, second, third] = message;
  switch (message.notice()) {
    case Notice::kRename: return rename(task, name_in(message));
    case Notice::kSystemCall:
      thread.flow.system_call();
      return machine_.begin_call(
          task, {Condition::from_word(first), Condition::from_word(second), third});
    case Notice::kCallNumber:
      task.call_note = {
          .head = {.kind = perfdata::NoteKind::kSystemCall}, .value = first, .machine = second};
      return;
    case Notice::kDies: return machine_.note_death(task, static_cast<int>(first));
    case Notice::kCloning: thread.call = Thread::Call::kClone; return;
    case Notice::kCloned: return tracees_.confirm_thread(thread, first, second);
    case Notice::kUntraced: thread.call = Thread::Call::kUntracedExec; return;
    case Notice::kAlsoCloses: return machine_.also_close(task, Condition::from_word(first));
    case Notice::kFound:
      if (task.call) task.call->found.push_back(Condition::from_word(first));
      return;
    case Notice::kResume:
      thread.call = Thread::Call::kOther;
      return machine_.end_call(task, CallEnd::from_words(first, second, third));
    case Notice::kSignal: return thread.flow.signal(first, static_cast<int>(second));
    case Notice::kStackSwitch: return switch_stack(thread, message);
    case Notice::kMapped: return code_changes_.map(thread, message);
    case Notice::kAboutToRun: return thread.flow.reach(first);
    case Notice::kCheckpoint: return code_changes_.checkpoint(thread, first, second);
    case Notice::kExit: return tracees_.exit(thread, first != 0);
    case Notice::kJoins:
    case Notice::kSetsTimer:
    case Notice::kParksGoroutine:
    case Notice::kRunsGoroutine: return enter_watched_function(thread, message);
    default: return;
  }
}

void Collector::rename(Task& task, const std::string& name) {
  if (name != perfdata::marks::kSnapshotName) return machine_.rename(task, name, false);
  if (machine_.keeper() != nullptr) machine_.keep({perfdata::Trigger::Cause::kProgram}, &task);
}

void Collector::enter_watched_function(Thread& thread, const Message& message) {
  const auto [header, address, argument, real_time] = message;
  thread.flow.reach(address);
  GoTimers& timers = tracees_.process_of(thread).timers;
  switch (message.notice()) {
    case Notice::kJoins: return tracees_.join(thread, argument);
    case Notice::kSetsTimer:
      return timers.set(thread.goroutine, argument, thread.task.clock, real_time);
    case Notice::kParksGoroutine: return timers.park(argument);
    default:
      thread.goroutine = argument;
      return machine_.wait_until(thread.task, timers.resume(argument, real_time));
  }
}

void Collector::switch_stack(Thread& thread, const Message& message) {
  constexpr uint64_t kMoreThanTimePacketsApart = cycles_in(2000);
  Task& task = thread.task;
  thread.flow.reach(message.first);
  LeftStacks& stacks = tracees_.process_of(thread).left_stacks;
  // A thread that has ended has left its own stack, which a new one may get.
  const auto left = stacks.resume(message.third);
  if (left && left->tid != task.id.tid && tracees_.find(left->tid) != nullptr) {
    machine_.hold_until(task, left->time + kMoreThanTimePacketsApart);
  }
  stacks.leave(message.second, {task.id.tid, task.clock});
}

void Collector::lose(const std::string& what, const std::string& detail) {
  warnings_.add(what + detail);
  file_.loss(what);
}

bool Collector::note_untraced_execs(const Process& process) {
  bool found = false;
  for (const int32_t tid : process.threads) {
    if (tracees_.find(tid)->call != Thread::Call::kUntracedExec) continue;
    lose(fmt::format("'{}' executed a program that was not traced", process.name),
         ", as it is set-user-ID or for another architecture");
    found = true;
  }
  return found;
}

void Collector::end_process(int32_t pid) {
  const Process& process = tracees_.processes().at(pid);
  const bool has_exited = note_untraced_execs(process) || process.has_exited;
  tracees_.end_process(pid);
  Keeper* keeper = machine_.keeper();
  if (keeper == nullptr || pid == file_.first_pid()) return;
  if (auto crash = keeper->end_process(pid, has_exited)) machine_.keep(std::move(*crash), nullptr);
}

// Each state is read before the rings, which then tell whether it still holds.
void Collector::inspect() {
  const uint64_t now = perfdata::read_monotonic_clock();
  std::vector<int32_t> ended;
  for (const auto& [pid, process] : tracees_.processes()) {
    if (has_ended(pid)) ended.push_back(pid);
  }
  std::vector<std::pair<int32_t, uint64_t>> sleeping;  // with the number of the call
  for (auto& [tid, thread] : tracees_.threads()) {
    const std::optional<PendingCall>& call = thread.task.call;
    if (!call || thread.task.asleep_since) continue;
    if (std::exchange(thread.call_at_inspection, call->number) != call->number) continue;
    if (thread.call == Thread::Call::kUntracedExec || (call->start.awaits && is_asleep(tid))) {
      sleeping.emplace_back(tid, call->number);
    }
  }
  drain();
  for (const int32_t pid : ended) end_process(pid);
  machine_.set_real_time(now);
  for (const auto& [tid, number] : sleeping) {
    Thread* thread = tracees_.find(tid);
    if (thread != nullptr && thread->task.call && thread->task.call->number == number) {
      machine_.fall_asleep(thread->task);
    }
  }
}

void Collector::finish() {
  drain();
  if (channel_.closed) {
    lose("the trace ends early", ": the program has too much code, or changes it too often");
  }
  inspect();
  channel_.closed = true;
  if (!tracees_.threads().empty()) {
    lose("the program left processes running", "; their trace ends here");
  }
  if (channel_.untraced_threads != 0) {
    lose(fmt::format("{} threads were not traced", channel_.untraced_threads.load()),
         fmt::format(": at most {} can be at once", kMaxThreads));
  }
  tracees_.end_all();
  machine_.finish_round();
  file_.total(tracees_.instructions());
}

}  // namespace branchline::emulate
