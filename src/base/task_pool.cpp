#include "base/task_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <ctime>

#include "base/cpu_quota.h"
#include "base/input_watch.h"

namespace branchline {
namespace {

std::atomic<bool> times_tasks = false;
std::atomic<int64_t> nanoseconds_in_tasks = 0;

std::chrono::nanoseconds read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

void start_timing_tasks() { times_tasks = true; }

CpuTime cpu_time() {
  const std::chrono::nanoseconds in_tasks(nanoseconds_in_tasks.load());
  return {read_clock(CLOCK_PROCESS_CPUTIME_ID) - in_tasks, in_tasks};
}

unsigned available_cores() {
  static const std::optional<unsigned> quota = cpu_quota();
  cpu_set_t allowed;
  const unsigned cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : std::max(1U, std::thread::hardware_concurrency());
  return std::min(cores, quota.value_or(cores));
}

TaskPool::~TaskPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  submitted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

TaskPool::Handle TaskPool::submit(std::function<void(unsigned)> work) {
  auto task = std::make_shared<Task>();
  task->work_ = std::move(work);
  const std::lock_guard lock(mutex_);
  queue_.push_back(task);
  // Threads start only when there is work for them, so a small input stays quick on many cores.
  if (queue_.size() > idle_ && threads_.size() + 1 < workers_) {
    threads_.emplace_back([this, worker = threads_.size() + 1, watch = InputWatch::current()] {
      const InputWatch::Scope scope(watch);
      serve(worker);
    });
  }
  submitted_.notify_one();
  return task;
}

bool TaskPool::is_done(const Handle& task) {
  const std::lock_guard lock(mutex_);
  return task->done_;
}

void TaskPool::wait(const Handle& task) {
  work_until_done(task);
  if (task->failure_) std::rethrow_exception(task->failure_);
}

void TaskPool::for_each(size_t count, const std::function<void(size_t, unsigned)>& work) {
  std::vector<Handle> tasks(count);
  for (size_t index = 0; index < count; ++index) {
    tasks[index] = submit([&work, index](unsigned worker) { work(index, worker); });
  }
  for (const Handle& task : tasks) work_until_done(task);
  for (const Handle& task : tasks) wait(task);
}

void TaskPool::work_until_done(const Handle& task) {
  std::unique_lock lock(mutex_);
  while (!task->done_) {
    queue_.empty() ? finished_.wait(lock) : run_next(lock, 0);
  }
}

void TaskPool::serve(unsigned worker) {
  std::unique_lock lock(mutex_);
  for (;;) {
    ++idle_;
    submitted_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    --idle_;
    if (stopping_) return;
    run_next(lock, worker);
    finished_.notify_one();
  }
}

void TaskPool::run_next(std::unique_lock<std::mutex>& lock, unsigned worker) {
  const Handle task = std::move(queue_.front());
  queue_.pop_front();
  lock.unlock();
  const bool timed = times_tasks;
  const auto start = timed ? read_clock(CLOCK_THREAD_CPUTIME_ID) : std::chrono::nanoseconds();
  try {
    task->work_(worker);
  } catch (...) {
    task->failure_ = std::current_exception();
  }
  if (timed) nanoseconds_in_tasks += (read_clock(CLOCK_THREAD_CPUTIME_ID) - start).count();
  lock.lock();
  task->done_ = true;
}

}  // namespace branchline
