#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace branchline {

// The cores that this process may use.
unsigned available_cores();

// The CPU time of the process so far. What is not spent in a task cannot be shared among cores.
struct CpuTime {
  std::chrono::nanoseconds serial;
  std::chrono::nanoseconds in_tasks;
};
// Timing a task takes two system calls, so it has to be asked for. It holds for every pool.
void start_timing_tasks();
CpuTime cpu_time();

// Runs tasks, oldest first, on a fixed number of workers. The thread that owns the pool is worker
// 0, and works whenever it waits; so with one worker there are no other threads.
class TaskPool {
 public:
  class Task {
    friend class TaskPool;
    std::function<void(unsigned worker)> work_;
    std::exception_ptr failure_;
    bool done_ = false;
  };
  using Handle = std::shared_ptr<Task>;

  explicit TaskPool(unsigned workers) : workers_(workers) {}
  TaskPool(const TaskPool&) = delete;
  // Drops the tasks that have not started.
  ~TaskPool();

  unsigned workers() const { return workers_; }

  // Only the owner calls these.
  Handle submit(std::function<void(unsigned worker)> work);
  bool is_done(const Handle& task);
  // Rethrows what the task threw.
  void wait(const Handle& task);
  // Runs a task for each index below `count`. Once all have ended, rethrows the first failure.
  void for_each(size_t count, const std::function<void(size_t index, unsigned worker)>& work);

 private:
  void work_until_done(const Handle& task);
  void serve(unsigned worker);
  void run_next(std::unique_lock<std::mutex>& lock, unsigned worker);

  const unsigned workers_;
  std::mutex mutex_;
  std::condition_variable submitted_;
  std::condition_variable finished_;
  std::deque<Handle> queue_;
  unsigned idle_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace branchline
