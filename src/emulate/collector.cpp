#include "emulate/collector.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/error.h"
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
  return Message{word(0), word(1), word(2)};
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
  switch (message.notice()) {
    case Notice::kRename: return machine_.rename(task, name_in(message), false);
    case Notice::kSystemCall: thread.in_exec = message.first != 0; return thread.flow.system_call();
    case Notice::kSignalReturn: thread.flow.signal_return(); [[fallthrough]];
    case Notice::kResume: thread.in_exec = false; return machine_.return_from_system_call(task);
    case Notice::kHandler:
      return processes_[task.id.pid].handlers.set(message.first, message.second);
    case Notice::kReached: thread.flow.reach(message.first); [[fallthrough]];
    case Notice::kMapped: return map_code(thread, message.first);
    case Notice::kAboutToRun: return thread.flow.reach(message.first);
    case Notice::kCheckpoint: return machine_.checkpoint(task, message.first, message.second);
    case Notice::kExit: return end_thread(task.id.tid);
    default: return;
  }
}

void Collector::map_code(Thread& thread, uint64_t address) {
  Task& task = thread.task;
  const Mapping mapping = find_code(task.id.tid, address);
  bool& has_jit_dump = processes_[task.id.pid].has_jit_dump;
  thread.ring->code = {mapping.start, mapping.end};
  thread.ring->is_jit_dump = perfdata::names_jitdump(mapping.path);
  if (thread.ring->is_jit_dump) {
    has_jit_dump = true;
    machine_.checkpoint(task, 0, 0);  // tells a reader that times are not the dump's
  }
  if (mapping.inode == 0 && !has_jit_dump) {
    warnings_.add("the program ran generated code, which is in no file for a decoder to read");
  }
  machine_.map(task, mapping);
}

Collector::Thread& Collector::add_thread(Task& task) {
  const Flow flow(channel_, machine_, task, processes_[task.id.pid].handlers);
  return threads_.emplace(task.id.tid, Thread{task, flow}).first->second;
}

// The process's other threads have gone, and whichever made the call now has the first one's tid.
void Collector::exec(Ring& ring, const std::string& name) {
  const int32_t pid = ring.tid;
  ++programs_started_;
  start_thread(ring);
  std::vector<int32_t> others;
  for (auto& [tid, thread] : threads_) {
    if (thread.task.id.pid == pid && tid != pid) others.push_back(tid);
  }
  for (const int32_t tid : others) end_thread(tid);

  Thread& old = threads_.at(pid);
  Task& task = old.task;
  if (old.ring == &ring) old.ring = nullptr;
  stop_flow(old);
  threads_.erase(pid);
  processes_[pid] = {.name = name};
  add_thread(task).ring = &ring;
  machine_.return_from_system_call(task);
  machine_.rename(task, name, true);
}

void Collector::start_thread(Ring& ring) {
  if (threads_.contains(ring.tid)) return;
  // The process's first thread stands for the creator, or any other if that one has gone.
  auto parent = threads_.find(ring.pid);
  if (parent == threads_.end()) {
    parent = std::find_if(threads_.begin(), threads_.end(),
                          [&](const auto& entry) { return entry.second.task.id.pid == ring.pid; });
  }
  const TaskId id{ring.pid, ring.tid};
  add_thread(parent != threads_.end() ? machine_.fork(parent->second.task, id) : machine_.start(id))
      .ring = &ring;
  ++threads_started_;
}

// Either side may report first. The record must come before anything that either does next.
void Collector::fork(Ring& ring, int32_t parent_tid, int32_t child) {
  const auto parent = threads_.find(parent_tid);
  if (half_reported_forks_.erase(child) == 0 && parent != threads_.end()) {
    half_reported_forks_.insert(child);
    end_process(child);  // an earlier one with this pid
    processes_[child] = processes_[parent->second.task.id.pid];
    add_thread(machine_.fork(parent->second.task, {child, child}));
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
  instructions_ += thread.flow.instructions();
}

void Collector::end_thread(int32_t tid) {
  Thread& thread = threads_.at(tid);
  stop_flow(thread);
  machine_.exit(thread.task);
  threads_.erase(tid);
}

void Collector::end_process(int32_t pid) {
  std::vector<int32_t> tids;
  for (const auto& [tid, thread] : threads_) {
    if (thread.task.id.pid != pid) continue;
    tids.push_back(tid);
    if (thread.in_exec) {
      warnings_.add(
          fmt::format("'{}' executed a program that was not traced, as it is set-user-ID or for "
                      "another architecture",
                      processes_[pid].name));
    }
  }
  for (const int32_t tid : tids) end_thread(tid);
  processes_.erase(pid);
}

void Collector::reap() {
  std::vector<int32_t> ended;
  for (const auto& [pid, process] : processes_) {
    if (has_ended(pid)) ended.push_back(pid);
  }
  drain();
  for (const int32_t pid : ended) end_process(pid);
}

void Collector::finish() {
  drain();
  if (channel_.closed) {
    warnings_.add("the trace ends early: the program has too much code, or changes it too often");
  }
  reap();
  channel_.closed = true;
  if (!threads_.empty()) warnings_.add("the program left processes running; their trace ends here");
  if (channel_.untraced_threads != 0) {
    warnings_.add(fmt::format("{} threads were not traced: at most {} can be at once",
                              channel_.untraced_threads.load(), kMaxThreads));
  }
  while (!threads_.empty()) end_thread(threads_.begin()->first);
  machine_.finish_round();
}

}  // namespace branchline::emulate
