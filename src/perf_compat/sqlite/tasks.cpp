#include "perf_compat/sqlite/tasks.h"

#include "base/text.h"

namespace branchline::perf_compat::sqlite {

Tasks::Task& Tasks::find(int32_t pid, int32_t tid) {
  Task& task = tasks_[tid];
  if (task.pid == -1) task.pid = pid;
  if (!task.name) {
    task.named = tid == 0;
    task.name = task.program =
        std::make_shared<Name>(tid == 0 ? "swapper" : fmt::format(":{}", tid));
  }
  return task;
}

bool Tasks::is_named(int32_t tid) const {
  const auto task = tasks_.find(tid);
  return tid == 0 || (task != tasks_.end() && task->second.named);
}

void Tasks::rename(const perfdata::Comm& comm, uint64_t time) {
  Task& task = find(comm.pid, comm.tid);
  // A name without a time was inherited from whatever started the process.
  const bool is_borrowed =
      task.name == task.program && !task.program->exec && task.program->time == 0;
  task.name = std::make_shared<Name>(printable(comm.name), time, comm.exec);
  if (comm.exec || !task.named || is_borrowed) task.program = task.name;
  task.named = true;
  marks_exec_ = marks_exec_ || comm.exec;
}

void Tasks::fork(const perfdata::Task& task) {
  const Task parent = find(task.parent_pid, task.parent_tid);
  tasks_.erase(task.tid);
  if (parent.named) rename({task.pid, task.tid, parent.name->text, false}, task.time);
}

void Tasks::write(Name& name, const Task& task) {
  if (name.id == 0) name.id = schema_.comms.add(name.text, task.id, name.time, name.exec);
}

Tasks::Ids Tasks::ids_of(int32_t pid, int32_t tid) {
  Task& task = find(pid, tid);
  Ids ids;
  uint64_t process = 0;
  if (task.pid != -1) {
    Task& leader = find(task.pid, task.pid);
    if (leader.id == 0) {
      leader.id = schema_.threads.new_id();
      schema_.threads.insert(leader.id, kHostMachine, leader.id, task.pid, task.pid);
    }
    Name& program = marks_exec_ ? *leader.program : *leader.name;
    if (program.id == 0) {
      write(program, leader);
      schema_.comm_threads.add(program.id, leader.id);
    }
    process = leader.id;
    ids.program = program.id;
  }
  if (task.id == 0) {
    task.id = schema_.threads.add(kHostMachine, process, task.pid, tid);
    if (ids.program != 0) schema_.comm_threads.add(ids.program, task.id);
  }
  write(*task.name, task);
  ids.thread = task.id;
  return ids;
}

}  // namespace branchline::perf_compat::sqlite
