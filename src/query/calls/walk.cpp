#include "query/calls/walk.h"

#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "engine/pipeline.h"

namespace branchline::query::calls {
namespace {

const input::TraceSource& trace_of(const Session& session) {
  const input::TraceSource* trace = session.source().trace();
  if (trace == nullptr || trace->content != input::TraceSource::Content::kFlow) {
    throw Error("{}: holds no instruction trace; make one with 'branchline record'",
                session.options().source.path);
  }
  return *trace;
}

class Job final : public engine::WindowJob {
 public:
  using ExtractorOf = std::function<TransferExtractor&(unsigned worker)>;

  Job(ExtractorOf extractor_of, Tracker& tracker)
      : extractor_of_(std::move(extractor_of)), tracker_(tracker) {}

  void prepare(const engine::Window& /*window*/) override {}
  void process(const engine::Window& window, unsigned worker) override {
    extractor_of_(worker).extract(window.items, transfers_);
  }
  void finish() override { tracker_.add(transfers_); }

 private:
  ExtractorOf extractor_of_;
  Tracker& tracker_;
  Transfers transfers_;
};

}  // namespace

void warn_about_unknown_stacks(const Tracker& tracker, Warnings& warnings) {
  if (const uint64_t count = tracker.unknown_stacks()) {
    warnings.add(fmt::format(
        "at {} switch{} of stacks, the trace cannot tell which coroutine went on; its callers are "
        "shown as [unknown]",
        count, count == 1 ? "" : "es"));
  }
  if (const uint64_t count = tracker.unknown_landings()) {
    warnings.add(fmt::format(
        "at {} longjmp{}, the trace cannot tell which of several calls of one function went on; "
        "the frames between them are shown as [unknown]",
        count, count == 1 ? "" : "s"));
  }
}

Walk::Walk(Session& session, Detail detail)
    : session_(session),
      detail_(detail),
      functions_(session.images(), trace_of(session).kernel_start) {}

engine::Statistics Walk::run(const std::function<Observer&()>& start,
                             const Tracker::Watcher& watcher) {
  if (!run_first(start, watcher, detail_)) run_second(start(), watcher);
  return statistics_;
}

engine::Statistics Walk::run_once(Observer& observer) {
  prepare_last_pass();
  run_second(observer, {});
  return statistics_;
}

Pass Walk::prepare_last_pass() {
  if (session_.source().is_growing()) return {clock(), &rules_};
  Blind blind;
  run_first([&]() -> Observer& { return blind; }, {}, {});
  return {.clock = clock(), .rules = &rules_, .known = &hindsight_};
}

bool Walk::run_first(const std::function<Observer&()>& start, const Tracker::Watcher& watcher,
                     Detail detail) {
  while (true) {
    hindsight_ = {};
    Tracker tracker(
        functions_, start(),
        {.clock = clock(), .rules = &rules_, .noted = &hindsight_, .inlined = detail.inlined});
    tracker.watch(watcher);
    try {
      feed(tracker, detail);
    } catch (const StartAgain&) {
      continue;
    }
    if (rules_.notes_switches) match_turns(hindsight_, clock());
    const size_t known_forks = rules_.forks.size();
    rules_.forks.merge(match_forks(hindsight_));
    if (rules_.forks.size() != known_forks) continue;
    return !rules_.notes_switches && !hindsight_.tells_more && hindsight_.long_jumps.empty();
  }
}

void Walk::run_second(Observer& observer, const Tracker::Watcher& watcher) {
  Tracker tracker(functions_, observer,
                  {.clock = clock(),
                   .rules = &rules_,
                   .known = &hindsight_,
                   .inlined = detail_.inlined,
                   .may_reorder = true});
  tracker.watch(watcher);
  feed(tracker, detail_);
  warn_about_unknown_stacks(tracker, session_.warnings());
}

// A stack depends on all that ran before, on any CPU, so only the end of the trace can be skipped.
void Walk::feed(Tracker& tracker, Detail detail) {
  const SessionOptions& options = session_.options();
  std::vector<std::optional<TransferExtractor>> extractors(options.jobs);
  const auto extractor_of = [&](unsigned worker) -> TransferExtractor& {
    std::optional<TransferExtractor>& own = extractors[worker];
    if (!own) own.emplace(session_.source(), session_.images(), options.filter, functions_, detail);
    return *own;
  };
  const engine::Selection wanted = selection_for(options.filter, trace_of(session_));
  const engine::Plan plan{.request = {.depth = trace::Depth::kInstructions},
                          .selection = {.end = wanted.end, .is_wanted = wanted.is_wanted},
                          .wants_record = TransferExtractor::wants,
                          .jobs = options.jobs,
                          .chunk_size = options.chunk_size,
                          .window_size = 16384,
                          .in_order = options.jobs == 1,
                          .make_job = [&] { return std::make_unique<Job>(extractor_of, tracker); },
                          .on_progress = options.on_progress};
  statistics_ = engine::run_pipeline(session_.source(), session_.images(), plan);
  tracker.finish();
  functions_.tell_apart();
}

}  // namespace branchline::query::calls
