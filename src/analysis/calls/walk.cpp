#include "analysis/calls/walk.h"

#include <optional>

#include "base/error.h"
#include "engine/pipeline.h"

namespace branchline::analysis::calls {
namespace {

const engine::TraceSource& trace_of(const Session& session) {
  const engine::TraceSource* trace = session.source().trace();
  if (trace == nullptr || trace->content != engine::TraceSource::Content::kFlow) {
    throw Error("{}: holds no instruction trace; make one with 'branchline record'",
                session.options().source.path);
  }
  return *trace;
}

class Job final : public engine::WindowJob {
 public:
  using CondenserOf = std::function<Condenser&(unsigned worker)>;

  Job(CondenserOf condenser_of, Tracker& tracker)
      : condenser_of_(std::move(condenser_of)), tracker_(tracker) {}

  void prepare(const engine::Window& /*window*/) override {}
  void process(const engine::Window& window, unsigned worker) override {
    condenser_of_(worker).condense(window, transfers_);
  }
  void finish() override { tracker_.add(transfers_); }

 private:
  CondenserOf condenser_of_;
  Tracker& tracker_;
  Transfers transfers_;
};

}  // namespace

Walk::Walk(Session& session, Detail detail)
    : session_(session),
      detail_(detail),
      functions_(session.images(), trace_of(session).kernel_start) {}

engine::Statistics Walk::run(const std::function<Observer&()>& start,
                             const Tracker::Watcher& watcher) {
  Revealed known;
  while (true) {
    Tracker tracker(functions_, start(), known, clock() == Clock::kNone);
    tracker.watch(watcher);
    const engine::Statistics statistics = feed(tracker);
    gaps_ = tracker.gaps();
    if (!known.empty() || tracker.revealed().empty()) return statistics;
    known = std::move(tracker.revealed());
  }
}

engine::Statistics Walk::run_once(Observer& observer) {
  struct Blind final : Observer {
    void enter(const Thread& /*thread*/, const Function& /*function*/, Edge /*edge*/) override {}
    void leave(const Thread& /*thread*/, Edge /*edge*/) override {}
  } blind;
  const Revealed nothing;
  Tracker first(functions_, blind, nothing, clock() == Clock::kNone);
  feed(first);
  Tracker second(functions_, observer, first.revealed(), clock() == Clock::kNone);
  const engine::Statistics statistics = feed(second);
  gaps_ = second.gaps();
  return statistics;
}

// A stack depends on all that ran before, on any CPU, so only the end of the trace can be skipped.
engine::Statistics Walk::feed(Tracker& tracker) {
  const SessionOptions& options = session_.options();
  std::vector<std::optional<Condenser>> condensers(options.jobs);
  const auto condenser_of = [&](unsigned worker) -> Condenser& {
    std::optional<Condenser>& own = condensers[worker];
    return own ? *own : own.emplace(session_.source(), options.filter, functions_, detail_);
  };
  const engine::Selection wanted = selection_for(options.filter, trace_of(session_));
  const engine::Plan plan{.request = {.depth = trace::Depth::kInstructions},
                          .selection = {.end = wanted.end, .is_wanted = wanted.is_wanted},
                          .wants_record = Condenser::wants,
                          .jobs = options.jobs,
                          .chunk_size = options.chunk_size,
                          .window_size = 16384,
                          .in_order = options.jobs == 1,
                          .make_job = [&] { return std::make_unique<Job>(condenser_of, tracker); },
                          .on_progress = options.on_progress};
  const engine::Statistics statistics =
      engine::run_pipeline(session_.source(), session_.images(), plan);
  tracker.finish();
  functions_.tell_apart();
  return statistics;
}

}  // namespace branchline::analysis::calls
