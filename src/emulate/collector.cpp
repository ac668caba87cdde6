#include "emulate/collector.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/error.h"
#include "perfdata/clock_reading.h"
#include "perfdata/jitdump.h"

namespace branchline::emulate {
namespace {

std::string name_in(const Message& message) {
  const uint64_t words[] = {message.first, message.second, 0};
  return reinterpret_cast<const char*>(words);
}

}  // namespace

Collector::Thread* Collector::thread_of(const Ring& ring) {
  const auto found = threads_.find(ring.tid);
  return found != threads_.end() && found->second.ring == &ring ? &found->second : nullptr;
}

std::optional<Message> Collector::run_to_message(Ring& ring, uint64_t head) {
  uint64_t tail = ring.tail;
  const auto word = [&](uint64_t ahead) { return ring.words[(tail + ahead) % kRingWords]; };
  while (tail < head && (word(0) & Message::kFlag) == 0) {
    const uint64_t index = tail % kRingWords;
    const std::span words(&ring.words[index], std::min(head - tail, kRingWords - index));
    Thread* thread = thread_of(ring);
    tail += thread != nullptr ? thread->flow.run(words) : 1;
    ring.tail.store(tail, std::memory_order_release);
  }
  if (tail + Message::kWords > head) return std::nullopt;
  return Message{word(0), word(1), word(2), word(3)};
}

void Collector::drain() {
  struct Reader {
    Ring* ring;
    uint64_t head;
    std::optional<Message> next;
  };
  if (channel_.closed) return;  // threads no longer wait for room
  // Every earlier message is now in its ring, or else its sender has done nothing since.
  const uint64_t ticket_limit = channel_.next_ticket;
  std::vector<Reader> readers;
  for (Ring& ring :
       std::span(channel_.rings, std::min<uint32_t>(channel_.rings_used, kMaxThreads))) {
    const uint64_t head = ring.head;
    if (head - ring.tail > kRingWords) throw Error("the program overwrote the recorder's memory");
    if (head != ring.tail) readers.push_back({&ring, head});
  }
  for (Reader& reader : readers) reader.next = run_to_message(*reader.ring, reader.head);

  const auto ticket = [](const Reader& reader) {
    return reader.next ? reader.next->ticket() : UINT64_MAX;
  };
  while (!readers.empty()) {
    Reader& first = *std::min_element(readers.begin(), readers.end(),
                                      [&](auto& a, auto& b) { return ticket(a) < ticket(b); });
    if (ticket(first) >= ticket_limit) break;
    const uint64_t after = first.ring->tail + Message::kWords;
    handle(*first.ring, *first.next);
    first.ring->tail = after;  // only now: the sender may be waiting for an answer
    first.next = run_to_message(*first.ring, first.head);
  }
  for (const Reader& reader : readers) reader.ring->drained.ring();
}

void Collector::handle(Ring& ring, const Message& message) {
  switch (message.notice()) {
    case Notice::kExec: return exec(ring, name_in(message));
    case Notice::kThreadStart: return start_thread(ring);
    case Notice::kFork: return fork(ring, message.first, message.second);
    default:
      if (Thread* thread = thread_of(ring)) handle_in_thread(*thread, message);
  }
}

void Collector::handle_in_thread(Thread& thread, const Message& message) {
  Task& task = thread.task;
  const auto [header, first, second, third] = message;
  switch (message.notice()) {
    case Notice::kRename: return machine_.rename(task, name_in(message), false);
    case Notice::kSystemCall:
      thread.flow.system_call();
      return machine_.begin_call(
          task, {Condition::from_word(first), Condition::from_word(second), third});
    case Notice::kCloning: thread.call = Thread::Call::kClone; return;
    case Notice::kUntraced: thread.call = Thread::Call::kUntracedExec; return;
    case Notice::kCloned:
      if (unconfirmed_threads_.erase(first) == 0 && !threads_.contains(first)) {
        make_thread(thread, first);
      }
      return;
    case Notice::kResume:
      thread.call = Thread::Call::kOther;
      return machine_.end_call(task, {static_cast<Ending>(first), second, third});
    case Notice::kSignal: return thread.flow.signal(first, static_cast<int>(second));
    case Notice::kStackSwitch: return switch_stack(thread, message);
    case Notice::kMapped: return map_code(thread, message);
    case Notice::kAboutToRun: return thread.flow.reach(first);
    case Notice::kCheckpoint: return checkpoint(thread, first, second);
    case Notice::kExit:
      if (first != 0) processes_[task.id.pid].end = task.clock;
      end_thread(task.id.tid);
      return;
    default: return;
  }
}

void Collector::switch_stack(Thread& thread, const Message& message) {
  constexpr uint64_t kMoreThanTimePacketsApart = cycles_in(2000);
  Task& task = thread.task;
  thread.flow.reach(message.first);
  LeftStacks& stacks = processes_[task.id.pid].left_stacks;
  // A thread that has ended has left its own stack, which a new one may get.
  const auto left = stacks.resume(message.third);
  if (left && left->tid != task.id.tid && threads_.contains(left->tid)) {
    machine_.hold_until(task, left->time + kMoreThanTimePacketsApart);
  }
  stacks.leave(message.second, {task.id.tid, task.clock});
}

// Returns who is to tell of the change, and when.
Origin Collector::change_code(Thread& thread,
                              const std::function<CodeMap::Change(uint64_t)>& date) {
  const std::set<int32_t>& tids = processes_[thread.task.id.pid].threads;
  const Task* earliest = &thread.task;
  for (const int32_t tid : tids) {
    Thread& other = threads_.at(tid);
    other.flow.leave_code();
    if (machine_.earliest_time_of(other.task) < machine_.earliest_time_of(*earliest)) {
      earliest = &other.task;
    }
  }
  const auto [time, replaces] = date(machine_.earliest_time_of(*earliest));
  for (const int32_t tid : tids) {
    Task& task = threads_.at(tid).task;
    if (replaces) machine_.finish_old_code(task);
    if (!replaces && &task != &thread.task) machine_.pass_new_code(task, time);
  }
  machine_.return_from_change(thread.task);
  const Task& teller = time >= thread.task.born ? thread.task : *earliest;
  return {teller.id, teller.cpu, time};
}

void Collector::checkpoint(Thread& thread, uint64_t monotonic, uint64_t ticks) {
  CodeMap& code = processes_[thread.task.id.pid].code;
  const auto date = [&](uint64_t earliest) { return code.regenerate(earliest); };
  file_.checkpoint(change_code(thread, date), monotonic, ticks);
}

void Collector::map_code(Thread& thread, const Message& message) {
  const TaskId id = thread.task.id;
  const Mapping mapping = message.second == 0 ? find_code(id.tid, message.first)
                                              : code_in(id.tid, {message.first, message.second},
                                                        MapSource::from_word(message.third));
  Process& process = processes_[id.pid];
  thread.ring->code = {mapping.start, mapping.end};
  thread.ring->is_jit_dump = perfdata::names_jitdump(mapping.path);
  if (thread.ring->is_jit_dump) {
    process.has_jit_dump = true;
    checkpoint(thread, 0, 0);  // tells a reader that times are not the dump's
  }
  if (mapping.inode == 0 && !process.has_jit_dump) {
    warnings_.add("the program ran generated code, which is in no file for a decoder to read");
  }
  const auto date = [&](uint64_t earliest) { return process.code.map(mapping, earliest); };
  file_.mmap(change_code(thread, date), mapping);
}

Collector::Thread& Collector::add_thread(Task& task) {
  Process& process = processes_[task.id.pid];
  process.threads.insert(task.id.tid);
  const Flow flow(channel_, machine_, task, process.code);
  return threads_.emplace(task.id.tid, Thread{task, flow}).first->second;
}

uint64_t Collector::latest_clock_in(const Process& process) const {
  uint64_t latest = 0;
  for (const int32_t tid : process.threads) latest = std::max(latest, threads_.at(tid).task.clock);
  return latest;
}

// The process's other threads have gone, and whichever made the call now has the first one's tid.
void Collector::exec(Ring& ring, const std::string& name) {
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

Collector::Thread& Collector::make_thread(Thread& creator, int32_t tid) {
  ++threads_started_;
  creator.call = Thread::Call::kOther;
  return add_thread(machine_.fork(creator.task, {creator.task.id.pid, tid}));
}

// A new thread does not know which one made it, and may report before that one does.
void Collector::start_thread(Ring& ring) {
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
  if (ring.tid != ring.pid) unconfirmed_threads_.insert(ring.tid);
  make_thread(threads_.at(creator != tids.end() ? *creator : *tids.begin()), ring.tid).ring = &ring;
}

// Either side may report first. The record must come before anything that either does next.
void Collector::fork(Ring& ring, int32_t parent_tid, int32_t child) {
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
  }
  const auto own = threads_.find(child);
  if (ring.tid == child && own != threads_.end()) own->second.ring = &ring;
}

void Collector::stop_flow(Thread& thread) {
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

// Returns the time of its end.
uint64_t Collector::end_thread(int32_t tid) {
  Thread& thread = threads_.at(tid);
  Task& task = thread.task;
  Process& process = processes_[task.id.pid];
  stop_flow(thread);
  // A reader may take the first thread's end for that of the process.
  const bool is_last_word = tid == task.id.pid && process.end != 0;
  const uint64_t end = machine_.exit(
      task, is_last_word ? std::max(process.end, latest_clock_in(process)) : process.end);
  process.threads.erase(tid);
  threads_.erase(tid);
  return end;
}

void Collector::lose(const std::string& what, const std::string& detail) {
  warnings_.add(what + detail);
  file_.loss(what);
}

void Collector::end_process(int32_t pid) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  if (process.end == 0) process.end = latest_clock_in(process);
  for (const int32_t tid : std::set(process.threads)) {
    if (threads_.at(tid).call == Thread::Call::kUntracedExec) {
      lose(fmt::format("'{}' executed a program that was not traced", process.name),
           ", as it is set-user-ID or for another architecture");
    }
    end_thread(tid);
  }
  processes_.erase(pid);
}

// Each state is read before the rings, which then tell whether it still holds.
void Collector::inspect() {
  const uint64_t now = perfdata::read_monotonic_clock();
  std::vector<int32_t> ended;
  for (const auto& [pid, process] : processes_) {
    if (has_ended(pid)) ended.push_back(pid);
  }
  std::vector<std::pair<int32_t, uint64_t>> sleeping;  // with the number of the call
  for (auto& [tid, thread] : threads_) {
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
    const auto found = threads_.find(tid);
    if (found == threads_.end()) continue;
    Task& task = found->second.task;
    if (task.call && task.call->number == number) machine_.fall_asleep(task);
  }
}

void Collector::finish() {
  drain();
  if (channel_.closed) {
    lose("the trace ends early", ": the program has too much code, or changes it too often");
  }
  inspect();
  channel_.closed = true;
  if (!threads_.empty()) lose("the program left processes running", "; their trace ends here");
  if (channel_.untraced_threads != 0) {
    lose(fmt::format("{} threads were not traced", channel_.untraced_threads.load()),
         fmt::format(": at most {} can be at once", kMaxThreads));
  }
  while (!threads_.empty()) end_thread(threads_.begin()->first);
  machine_.finish_round();
  file_.total(instructions_);
}

}  // namespace branchline::emulate
