#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "perfdata/trigger.h"
#include "record/flight/breakpoints.h"
#include "record/flight/doorbell.h"
#include "record/flight/loader_watch.h"
#include "record/flight/process_ends.h"
#include "record/workload.h"

namespace branchline::record {

// Watches the recorded processes for what calls for a snapshot: a place that runs, a request by the
// program, or the crash of any process but the command itself.
class Triggers {
 public:
  // `threads` are those that the recording was opened on. `workload` may be null. Throws Error.
  Triggers(const Plan& recording, const std::vector<int32_t>& threads, Workload* workload,
           Opener& opener, Warnings& warnings);
  ~Triggers() { release(); }
  Triggers(const Triggers&) = delete;

  // Call poll() when any of these is ready, and after SIGCHLD.
  std::vector<int> descriptors() const;
  // Those that have fired since the last call.
  std::vector<perfdata::Trigger> poll();
  // The same for the last time. Lets the program go, and warns of the places that it never had.
  std::vector<perfdata::Trigger> finish();

 private:
  void take(const perfdata::Record& record, const perfdata::Sample& sample);
  bool look_at(int32_t pid);
  void take_ends();
  void resume(const LoaderWatch::Change& change);
  void release();

  Workload* workload_;
  Warnings& warnings_;
  Doorbell doorbell_;
  std::set<int32_t> targets_;  // the processes that were running already
  std::optional<Breakpoints> breakpoints_;
  std::optional<LoaderWatch> loader_watch_;
  std::optional<ProcessEnds> ends_;
  bool has_started_ = false;  // from then on, a breakpoint that cannot be set is only a warning
  std::optional<std::chrono::steady_clock::time_point> warn_at_;
  std::set<int32_t> changed_;  // the processes that have mapped code
  std::set<int32_t> ending_;   // those whose first threads have ended
  std::vector<perfdata::Trigger> fired_;
};

}  // namespace branchline::record
