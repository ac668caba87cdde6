#include "record/flight/triggers.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <iterator>
#include <thread>
#include <utility>

#include "base/error.h"
#include "emulate/processes.h"
#include "perfdata/marks.h"
#include "perfdata/records.h"
#include "record/existing.h"

namespace branchline::record {
namespace {

using Cause = perfdata::Trigger::Cause;
using Clock = std::chrono::steady_clock;
using perfdata::RecordType;

bool has_places(const Settings& settings) {
  return settings.flight && !settings.flight->places.empty();
}

}  // namespace

Triggers::Triggers(const Plan& recording, const std::vector<int32_t>& threads, Workload* workload,
                   Opener& opener, Warnings& warnings)
    : workload_(workload),
      warnings_(warnings),
      doorbell_(recording, threads, has_places(recording.settings), opener, warnings) {
  const Settings& settings = recording.settings;
  if (settings.is_cpu_wide() &&
      (has_places(settings) || (settings.flight && settings.flight->crash))) {
    throw UsageError("whole CPUs (-a, --cpu) and {} exclude each other",
                     has_places(settings) ? "--trigger" : "--trigger-crash");
  }
  for (const int32_t thread : threads) {
    if (const auto pid = settings.attaches() ? process_of(thread) : std::nullopt) {
      targets_.insert(*pid);
    }
  }
  if (settings.flight && settings.flight->crash) {
    ends_.emplace();
    for (const int32_t pid : targets_) ends_->watch(pid);
  }
  if (!has_places(settings)) return;

  breakpoints_.emplace(settings.flight->places, threads, doorbell_);
  loader_watch_.emplace(opener);
  std::vector<int32_t> lacking;
  for (const int32_t pid : targets_) {
    if (!look_at(pid)) lacking.push_back(pid);
  }
  has_started_ = settings.attaches();
  if (!has_started_) lacking = {workload->pid()};
  for (const int32_t pid : lacking) {
    if (loader_watch_->attach(pid, has_started_)) continue;
    warnings.add("--trigger may miss the first calls of new code, since ptrace is not permitted");
  }
  warn_at_ = Clock::now() + std::chrono::seconds(2);
}

std::vector<int> Triggers::descriptors() const {
  std::vector<int> all = doorbell_.descriptors();
  if (ends_) all.push_back(ends_->descriptor());
  return all;
}

bool Triggers::look_at(int32_t pid) {
  try {
    breakpoints_->update(pid, [&] { loader_watch_->remove_hooks(pid); });
  } catch (const Error& error) {
    if (!has_started_) throw;
    warnings_.add(error.what());
  }
  return breakpoints_->is_complete(pid);
}

void Triggers::take(const perfdata::Record& record, const perfdata::Sample& sample) {
  const auto fire = [&](Cause cause, std::string name) {
    fired_.push_back({cause, 0, sample.pid, sample.tid, 0, sample.time, std::move(name)});
  };
  if (record.type == RecordType::kComm) {
    const perfdata::Comm comm = perfdata::read_comm(record);
    if (comm.name == perfdata::marks::kSnapshotName) fire(Cause::kProgram, "");
    if (comm.exec && breakpoints_) breakpoints_->forget(comm.pid);
  } else if (record.type == RecordType::kFork) {
    const perfdata::Task task = perfdata::read_task(record);
    if (task.pid == task.parent_pid || !doorbell_.inherits()) return;
    ending_.erase(task.pid);
    if (ends_) ends_->watch(task.pid);
    if (breakpoints_) breakpoints_->inherit(task.pid, task.parent_pid);
  } else if (!breakpoints_) {
    return;
  } else if (record.type == RecordType::kSample) {
    if (const std::string* name = breakpoints_->name_of(sample.pid, sample.id)) {
      fire(Cause::kPlace, *name);
    }
  } else if (record.type == RecordType::kMmap) {
    if (names_file(perfdata::read_mmap(record).path)) changed_.insert(sample.pid);
  } else if (record.type == RecordType::kExit) {
    if (sample.pid == sample.tid) ending_.insert(sample.pid);
  } else if (record.type == RecordType::kLost) {
    for (const int32_t pid : breakpoints_->processes()) changed_.insert(pid);
  }
}

void Triggers::take_ends() {
  for (const int32_t pid : ends_->ended()) {
    const std::optional<int> status = ends_->take_status(pid);
    const bool is_target = targets_.erase(pid) != 0;
    if (!status && is_target) fired_.push_back({.cause = Cause::kEnd, .pid = pid});
    if (status && WIFSIGNALED(*status) && (is_target || is_crash_of_child(WTERMSIG(*status)))) {
      fired_.push_back({.cause = Cause::kCrash, .signal = WTERMSIG(*status), .pid = pid});
    }
  }
}

void Triggers::resume(const LoaderWatch::Change& change) {
  if (workload_ != nullptr && change.thread == workload_->pid() && !WIFSTOPPED(change.status)) {
    workload_->note_end(change.status);
  }
  loader_watch_->resume(change, [this](int32_t pid) {
    const bool is_complete = look_at(pid);
    has_started_ = true;
    return is_complete;
  });
}

// The records of a thread's fork or exec are in the rings by the time that it stops.
std::vector<perfdata::Trigger> Triggers::poll() {
  const auto changes = loader_watch_ ? LoaderWatch::collect() : std::vector<LoaderWatch::Change>();
  std::vector<int32_t> ended;
  std::ranges::copy_if(ending_, std::back_inserter(ended), emulate::has_ended);
  doorbell_.read([this](const auto& record, const auto& sample) { take(record, sample); });
  for (const int32_t pid : ended) {
    if (ending_.erase(pid) != 0) breakpoints_->forget(pid);
  }
  for (const LoaderWatch::Change& change : changes) resume(change);
  for (const int32_t pid : std::exchange(changed_, {})) {
    if (loader_watch_->holds(pid)) continue;
    has_started_ = true;
    look_at(pid);
  }
  if (ends_) take_ends();
  if (warn_at_ && Clock::now() >= *warn_at_) {
    warn_at_.reset();
    breakpoints_->places().warn_about_missing(warnings_, true);
  }
  return std::exchange(fired_, {});
}

// A thread that cannot stop now, such as one that waits for a vfork, is let go when we exit.
void Triggers::release() {
  const auto limit = Clock::now() + std::chrono::seconds(1);
  while (loader_watch_ && loader_watch_->release() && Clock::now() < limit) {
    for (const LoaderWatch::Change& change : LoaderWatch::collect()) resume(change);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  loader_watch_.reset();
}

// A process's events end a little before the process does.
std::vector<perfdata::Trigger> Triggers::finish() {
  constexpr int kPatienceMilliseconds = 5000;
  while (ends_ && std::ranges::any_of(targets_, is_exiting)) {
    pollfd ended{ends_->descriptor(), POLLIN, 0};
    if (::poll(&ended, 1, kPatienceMilliseconds) <= 0) break;
    take_ends();
  }
  warn_at_.reset();
  std::vector<perfdata::Trigger> fired = poll();
  release();
  if (breakpoints_) breakpoints_->places().warn_about_missing(warnings_, false);
  return fired;
}

}  // namespace branchline::record
