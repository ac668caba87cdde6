#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace branchline::view {

// Runs slow requests one at a time, on a thread of its own. The page asks again and again until it
// gets the result, so a job that nobody asks for any more is given up.
class JobQueue {
 public:
  using Work = std::function<std::string()>;

  struct Status {
    std::optional<std::string> result;
    double progress = 0;
  };

  JobQueue();
  JobQueue(const JobQueue&) = delete;
  ~JobQueue();

  // Adds the job unless one has that key, and waits a little for it. Rethrows what it threw.
  Status ask(const std::string& key, Work work, std::chrono::milliseconds patience);
  // For a job that goes on whether anyone asks or not.
  void start(const std::string& key, Work work);
  void cancel(const std::string& key);

  // Gives up all jobs, now and later, without waiting.
  void stop();

  // The running job calls this often. It throws if the job is no longer wanted.
  void report(std::optional<double> progress);

 private:
  using Clock = std::chrono::steady_clock;

  struct Job {
    std::string key;
    Work work;  // empty once it has begun
    Clock::time_point wanted_until;
    Status status;
    std::exception_ptr failure;
  };

  std::shared_ptr<Job> find_or_add(const std::string& key, Work work);
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::shared_ptr<Job>> jobs_;
  std::shared_ptr<Job> running_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace branchline::view
