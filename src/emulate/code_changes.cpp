#include "emulate/code_changes.h"

#include <algorithm>

#include "emulate/watched_functions.h"
#include "perfdata/jitdump.h"

namespace branchline::emulate {

// A decoder reads the code behind a packet before it heeds that packet's time. So the time must be
// given a branch earlier, or else in the kernel.
void CodeChanges::pass_new_code(Task& task, uint64_t time) {
  constexpr uint64_t kNear = 300;
  if (task.clock + kNear < time) return;
  task.clock = std::max(task.clock, time + kCyclesApart);
  machine_.restate_time(task);
}

// Returns who is to tell of the change, and when.
Origin CodeChanges::change(Thread& thread, const std::function<CodeMap::Change(uint64_t)>& date) {
  const std::set<int32_t>& tids = tracees_.process_of(thread).threads;
  const Task* earliest = &thread.task;
  for (const int32_t tid : tids) {
    Thread& other = *tracees_.find(tid);
    other.flow.leave_code();
    if (machine_.earliest_time_of(other.task) < machine_.earliest_time_of(*earliest)) {
      earliest = &other.task;
    }
  }
  const auto [time, replaces] = date(machine_.earliest_time_of(*earliest));
  for (const int32_t tid : tids) {
    Task& task = tracees_.find(tid)->task;
    if (replaces) machine_.finish_old_code(task);
    if (!replaces && &task != &thread.task) pass_new_code(task, time);
  }
  machine_.write_record(thread.task);
  machine_.restate_time(thread.task);
  const Task& teller = time >= thread.task.born ? thread.task : *earliest;
  return {teller.id, teller.cpu, time};
}

void CodeChanges::checkpoint(Thread& thread, uint64_t monotonic, uint64_t ticks) {
  CodeMap& code = tracees_.process_of(thread).code;
  const auto date = [&](uint64_t earliest) { return code.regenerate(earliest); };
  file_.checkpoint(change(thread, date), monotonic, ticks);
}

void CodeChanges::map(Thread& thread, const Message& message) {
  const int32_t tid = thread.task.id.tid;
  const Mapping mapping = message.second == 0 ? find_code(tid, message.first)
                                              : code_in(tid, {message.first, message.second},
                                                        MapSource::from_word(message.third));
  Process& process = tracees_.process_of(thread);
  thread.ring->code = {mapping.start, mapping.end};
  thread.ring->functions = find_watched_functions(mapping);
  thread.ring->is_jit_dump = perfdata::names_jitdump(mapping.path);
  if (thread.ring->is_jit_dump) {
    process.has_jit_dump = true;
    checkpoint(thread, 0, 0);  // tells a reader that times are not the dump's
  }
  if (mapping.inode == 0 && !process.has_jit_dump) {
    warnings_.add("the program ran generated code, which is in no file for a decoder to read");
  }
  const auto date = [&](uint64_t earliest) { return process.code.map(mapping, earliest); };
  file_.mmap(change(thread, date), mapping);
  if (Keeper* keeper = machine_.keeper()) process.code.add_triggers(keeper->places_in(mapping));
}

}  // namespace branchline::emulate
