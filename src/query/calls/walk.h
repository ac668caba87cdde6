#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "index/store.h"
#include "query/calls/clock.h"
#include "query/calls/function_numbers.h"
#include "query/calls/tracker.h"
#include "query/session.h"

namespace branchline::query::calls {

struct Feed;

// For a walk that is made only for what it notes or watches.
struct Blind : Observer {
  void enter(const Thread& /*thread*/, const Function& /*function*/, Edge /*edge*/) override {}
  void leave(const Thread& /*thread*/, Edge /*edge*/) override {}
  bool takes_sums() const override { return true; }
  bool take_sums(const Thread& /*thread*/, const CallSums& /*sums*/) override { return true; }
};

// Walks a session's trace with true stacks.
//
// A stack depends on all that ran before, on any CPU, and its lower frames may show only when it
// returns to them. So the first walk of a recording takes all of it, twice if need be, and leaves
// an index. With that, one pass will do, over as little of the trace as the question needs.
class Walk {
 public:
  using Start = std::function<Observer&()>;

  // From where samples go on.
  struct Position {
    engine::Cut cut;
    std::vector<StreamProgress> progress;  // by stream
    engine::Statistics statistics;         // of getting there
  };

  // Throws Error if the input has no trace.
  Walk(Session& session, Detail detail);

  // There may be several passes, so `start` must give an observer that has seen nothing yet.
  engine::Statistics run(const Start& start, const Tracker::Watcher& watcher = {});
  // For an observer that cannot start again, and reads names as it goes.
  engine::Statistics run_once(Observer& observer);
  // For a caller that feeds the last pass itself. Live trace gets no other.
  Pass prepare_last_pass();
  // Feeds such a pass, which has not begun, everything up to a time in ticks.
  Position advance(Tracker& tracker, uint64_t time);

  // In the whole trace, by their numbers in the index, with null for the rest. They count as shown,
  // so that names are told apart alike however much of the trace is left out.
  std::vector<const Function*> functions_that_ran();
  // Builds the index unless one holds, and keeps it. Returns its size on disk. Throws Error.
  uint64_t keep_index();

  // For looking around: this comes first.
  void read_long_calls(LongCalls& calls);
  const index::Index& index() const { return *index_; }
  // From the checkpoint before the first stretch to the one after the last, with all selected. The
  // observer is not told of the frames that are there at the start, but is when they are left.
  void run_stretches(size_t first, size_t last, Observer& observer, LongCalls* long_calls);

  Functions& functions() { return functions_; }
  Clock clock() const { return clock_of(session_.source()); }

 private:
  bool load_index();
  void need_index();
  // `is_result` if the observer's is what the user gets.
  engine::Statistics build_index(const Start& start, const Tracker::Watcher& watcher, Detail detail,
                                 bool is_result);
  bool match_notes();
  Pass last_pass(Detail detail);
  engine::Statistics run_last(Observer& observer, const Tracker::Watcher& watcher);
  engine::Statistics run_search(Tracker& tracker, Search& search);
  uint64_t trace_end() const;
  void start_before(uint64_t time, Tracker& tracker, Feed& feed, engine::Cut& cut);
  void conclude(const Tracker& tracker);

  Session& session_;
  Detail detail_;
  Functions functions_;
  Rules rules_;
  Hindsight hindsight_;
  std::optional<index::Store> store_;  // none if the session uses no index
  std::optional<index::Index> index_;
  std::optional<FunctionNumbers> numbers_;  // of that index
};

// Says how often trace could not tell which stack went on, if it did so at all.
void warn_about_unknown_stacks(const Tracker& tracker, Warnings& warnings);

}  // namespace branchline::query::calls
