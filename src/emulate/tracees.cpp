#include "emulate/tracees.h"

#include <algorithm>
#include <utility>

namespace branchline::emulate {

Thread* Tracees::find(int32_t tid) {
  const auto found = threads_.find(tid);
  return found != threads_.end() ? &found->second : nullptr;
}

Thread* Tracees::owner_of(const Ring& ring) {
  Thread* thread = find(ring.tid);
  return thread != nullptr && thread->ring == &ring ? thread : nullptr;
}

Thread& Tracees::add_thread(Task& task) {
  Process& process = processes_[task.id.pid];
  process.threads.insert(task.id.tid);
  const Flow flow(channel_, machine_, task, process.code);
  return threads_.emplace(task.id.tid, Thread{task, flow}).first->second;
}

uint64_t Tracees::latest_clock_in(const Process& process) const {
  uint64_t latest = 0;
  for (const int32_t tid : process.threads) latest = std::max(latest, threads_.at(tid).task.clock);
  return latest;
}

// The process's other threads have gone, and whichever made the call now has the first one's tid.
void Tracees::exec(Ring& ring, const std::string& name) {
  const int32_t pid = ring.tid;
  ++programs_started_;
  start_thread(ring);
  Process& process = processes_[pid];
  uint64_t old_code_ends = 0;
  for (const int32_t tid : std::set(process.threads)) {
    if (tid != pid) old_code_ends = std::max(old_code_ends, end_thread(tid));
  }

  Thread& old = threads_.at(pid);
  Task& task = old.task;
  if (old.ring == &ring) old.ring = nullptr;
  stop_flow(old);
  threads_.erase(pid);
  machine_.end_call(task, {});
  machine_.hold_until(task, process.code.fork(old_code_ends));
  machine_.finish_old_code(task);
  process = {.name = name};
  add_thread(task).ring = &ring;
  machine_.rename(task, name, true);
}

Thread& Tracees::make_thread(Thread& creator, int32_t tid) {
  ++threads_started_;
  creator.call = Thread::Call::kOther;
  return add_thread(machine_.fork(creator.task, {creator.task.id.pid, tid}));
}

// A new thread does not know which one made it, and may report before that one does.
void Tracees::start_thread(Ring& ring) {
  if (const auto known = threads_.find(ring.tid); known != threads_.end()) {
    if (known->second.ring == nullptr) known->second.ring = &ring;
    return;
  }
  const std::set<int32_t>& tids = processes_[ring.pid].threads;
  if (tids.empty()) {
    ++threads_started_;
    add_thread(machine_.start({ring.pid, ring.tid})).ring = &ring;
    return;
  }
  const auto creator = std::ranges::find_if(
      tids, [&](int32_t tid) { return threads_.at(tid).call == Thread::Call::kClone; });
  if (ring.tid != ring.pid) unconfirmed_threads_[ring.tid] = 0;
  make_thread(threads_.at(creator != tids.end() ? *creator : *tids.begin()), ring.tid).ring = &ring;
}

void Tracees::confirm_thread(Thread& creator, int32_t tid, uint64_t handle) {
  const auto early = unconfirmed_threads_.extract(tid);
  if (!early && !threads_.contains(tid)) make_thread(creator, tid);
  if (handle == 0) return;
  process_of(creator).joinable[handle] = {.end = early ? early.mapped() : 0};
  if (Thread* thread = find(tid)) thread->handle = handle;
}

void Tracees::join(Thread& joiner, uint64_t descriptor) {
  constexpr uint64_t kLargestDescriptor = 2048;
  auto& joinable = process_of(joiner).joinable;
  const auto found = joinable.lower_bound(descriptor);
  if (found == joinable.end() || found->first - descriptor >= kLargestDescriptor) return;
  found->second.joiner = joiner.task.id.tid;
  machine_.wait_until(joiner.task, found->second.end);
}

// Either side may report first. The record must come before anything that either does next.
void Tracees::fork(Ring& ring, int32_t parent_tid, int32_t child) {
  const auto parent = threads_.find(parent_tid);
  if (half_reported_forks_.erase(child) == 0 && parent != threads_.end()) {
    half_reported_forks_.insert(child);
    end_process(child);  // an earlier one with this pid
    Task& task = parent->second.task;
    Process& process = processes_[task.id.pid];
    const uint64_t time = process.code.fork(task.clock);
    processes_[child] = {process.name, process.code, process.has_jit_dump};
    add_thread(machine_.fork(task, {child, child}, time));
    ++threads_started_;
    if (Keeper* keeper = machine_.keeper()) keeper->start_process(child);
  }
  const auto own = threads_.find(child);
  if (ring.tid == child && own != threads_.end()) own->second.ring = &ring;
}

void Tracees::stop_flow(Thread& thread) {
  // The visit in progress is only in the ring once another follows it.
  if (thread.ring != nullptr && !channel_.closed) {
    const uint64_t last = std::exchange(thread.ring->current, 0);
    if (last != 0) thread.flow.run({&last, 1});
    thread.ring->tail = thread.ring->head.load();  // past any message that death cut short
    thread.ring->tid = 0;
  }
  thread.flow.stop();
  machine_.interrupt(thread.task);
  thread.flow.leave_code();
  instructions_ += thread.flow.instructions();
}

void Tracees::exit(Thread& thread, bool ends_process) {
  Process& process = process_of(thread);
  if (ends_process) {
    process.end = thread.task.clock;
    machine_.end_process(thread.task.id.pid, latest_clock_in(process));
  }
  if (ends_process || process.threads.size() == 1) process.has_exited = true;
  end_thread(thread.task.id.tid);
}

// Returns the time of its end.
uint64_t Tracees::end_thread(int32_t tid) {
  Thread& thread = threads_.at(tid);
  Task& task = thread.task;
  Process& process = processes_[task.id.pid];
  stop_flow(thread);
  // A reader may take the first thread's end for that of the process.
  const bool is_last_word = tid == task.id.pid && process.end != 0;
  const uint64_t end = machine_.exit(
      task, is_last_word ? std::max(process.end, latest_clock_in(process)) : process.end);
  if (const auto early = unconfirmed_threads_.find(tid); early != unconfirmed_threads_.end()) {
    early->second = end;
  }
  if (const auto own = process.joinable.find(thread.handle); own != process.joinable.end()) {
    own->second.end = end;
    Thread* joiner = find(own->second.joiner);
    if (joiner != nullptr && joiner != &thread) machine_.wait_until(joiner->task, end);
  }
  process.threads.erase(tid);
  threads_.erase(tid);
  return end;
}

void Tracees::end_process(int32_t pid) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  if (process.end == 0) process.end = latest_clock_in(process);
  for (const int32_t tid : std::set(process.threads)) end_thread(tid);
  processes_.erase(pid);
}

void Tracees::end_all() {
  while (!threads_.empty()) end_thread(threads_.begin()->first);
}

}  // namespace branchline::emulate
