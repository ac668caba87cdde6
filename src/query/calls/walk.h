#pragma once

#include <cstdint>
#include <functional>

#include "query/calls/clock.h"
#include "query/calls/tracker.h"
#include "query/session.h"

namespace branchline::query::calls {

// For a walk that is made only for what it notes or watches.
struct Blind : Observer {
  void enter(const Thread& /*thread*/, const Function& /*function*/, Edge /*edge*/) override {}
  void leave(const Thread& /*thread*/, Edge /*edge*/) override {}
};

// Walks a session's trace with true stacks.
class Walk {
 public:
  // Throws Error if the input has no trace.
  Walk(Session& session, Detail detail);

  // A stack's lower frames may show only when it returns to them. The trace is then walked once
  // more with those in place, so `start` must give an observer that has seen nothing yet.
  engine::Statistics run(const std::function<Observer&()>& start,
                         const Tracker::Watcher& watcher = {});
  // For an observer that cannot start again: the first pass is made without it.
  engine::Statistics run_once(Observer& observer);
  // The same for a caller that feeds the last pass itself. Live trace gets no first pass.
  Pass prepare_last_pass();

  Functions& functions() { return functions_; }
  Clock clock() const { return clock_of(session_.source()); }

 private:
  // Returns whether the observer has seen all that a second pass would show it.
  bool run_first(const std::function<Observer&()>& start, const Tracker::Watcher& watcher,
                 Detail detail);
  void run_second(Observer& observer, const Tracker::Watcher& watcher);
  void feed(Tracker& tracker, Detail detail);

  Session& session_;
  Detail detail_;
  Functions functions_;
  Rules rules_;
  Hindsight hindsight_;
  engine::Statistics statistics_;
};

// Says how often trace could not tell which stack went on, if it did so at all.
void warn_about_unknown_stacks(const Tracker& tracker, Warnings& warnings);

}  // namespace branchline::query::calls
