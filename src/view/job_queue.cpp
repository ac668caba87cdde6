#include "view/job_queue.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/input_watch.h"

namespace branchline::view {
namespace {

// A browser slows the timers of a tab that is hidden to about one a second.
constexpr std::chrono::seconds kAbandoned(10);
constexpr size_t kMostJobs = 32;

struct Cancelled {};

}  // namespace

JobQueue::JobQueue()
    : thread_([this, watch = InputWatch::current()] {
        const InputWatch::Scope scope(watch);
        serve();
      }) {}

JobQueue::~JobQueue() {
  stop();
  thread_.join();
}

void JobQueue::stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

std::shared_ptr<JobQueue::Job> JobQueue::find_or_add(const std::string& key, Work work) {
  const auto found = std::ranges::find(jobs_, key, &Job::key);
  if (found != jobs_.end()) return *found;
  const Clock::time_point now = Clock::now();
  jobs_.remove_if([now](const auto& job) { return job->wanted_until < now; });
  if (jobs_.size() == kMostJobs) throw Error("too many questions at once; try again");
  changed_.notify_all();
  return jobs_.emplace_back(std::make_shared<Job>(Job{key, std::move(work)}));
}

JobQueue::Status JobQueue::ask(const std::string& key, Work work,
                               std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Job> job = find_or_add(key, std::move(work));
  job->wanted_until = std::max(job->wanted_until, Clock::now() + kAbandoned);
  if (!changed_.wait_for(lock, patience, [&] { return job->status.result || job->failure; })) {
    return job->status;
  }
  jobs_.remove(job);
  if (job->failure) std::rethrow_exception(job->failure);
  return std::move(job->status);
}

void JobQueue::start(const std::string& key, Work work) {
  const std::lock_guard lock(mutex_);
  find_or_add(key, std::move(work))->wanted_until = Clock::time_point::max();
}

void JobQueue::cancel(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(jobs_, key, &Job::key);
  if (found == jobs_.end() || (*found)->wanted_until == Clock::time_point::max()) return;
  (*found)->wanted_until = {};
  jobs_.erase(found);
}

void JobQueue::report(std::optional<double> progress) {
  const std::lock_guard lock(mutex_);
  if (stopping_ || running_->wanted_until < Clock::now()) throw Cancelled();
  running_->status.progress = progress.value_or(0);
}

void JobQueue::serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto next =
        std::ranges::find_if(jobs_, [](const auto& job) { return job->work != nullptr; });
    if (next == jobs_.end()) {
      changed_.wait(lock);
      continue;
    }
    const std::shared_ptr<Job> job = running_ = *next;
    const Work work = std::exchange(job->work, nullptr);
    lock.unlock();
    try {
      std::string result = work();
      lock.lock();
      job->status.result = std::move(result);
    } catch (const Cancelled&) {
      lock.lock();
      jobs_.remove(job);
    } catch (...) {
      lock.lock();
      job->failure = std::current_exception();
    }
    changed_.notify_all();
  }
}

}  // namespace branchline::view
