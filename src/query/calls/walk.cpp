#include "query/calls/walk.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "index/packing.h"
#include "query/calls/feed.h"
#include "query/calls/index_builder.h"
#include "query/provenance.h"

namespace branchline::query::calls {
namespace {

const Filter kEverything;

const input::TraceSource& trace_of(const Session& session) {
  const input::TraceSource* trace = session.source().trace();
  if (trace == nullptr || trace->content != input::TraceSource::Content::kFlow) {
    throw Error("{}: holds no instruction trace; make one with 'branchline record'",
                session.options().source.path);
  }
  return *trace;
}

// The bytes of trace that a run from a cut leaves out.
uint64_t bytes_before(const engine::Cut& cut, const input::TraceSource& trace) {
  uint64_t bytes = 0;
  for (size_t stream = 0; stream < cut.heads.size(); ++stream) {
    const engine::Cut::Head& head = cut.heads[stream];
    bytes += head.time == trace::kEndOfTime ? trace.streams[stream].size() : head.restart.begin;
  }
  return bytes;
}

// Whether it takes less to start again at a cut than it took to come there from another. If a
// search stops only at such cuts, it is never much slower than a plain pass.
bool repays_a_stop(const engine::Cut& cut, uint64_t bytes_at_last,
                   const input::TraceSource& trace) {
  constexpr uint64_t kBytesForStream = 64 << 10;
  constexpr uint64_t kBytesForRecord = 16;
  const uint64_t bytes = bytes_before(cut, trace);
  uint64_t cost =
      kBytesForStream * std::ranges::count_if(cut.heads, [](const engine::Cut::Head& head) {
        return head.time != trace::kEndOfTime;
      });
  if (cut.has_more_records)
    cost += cut.bookmark ? kBytesForRecord * cut.bookmark->released : bytes / 4;
  return bytes - bytes_at_last >= cost;
}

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

engine::Statistics Walk::run(const Start& start, const Tracker::Watcher& watcher) {
  // Checkpoints are without filters and inlined frames.
  if (session_.options().filter.keeps_all() && !detail_.inlined && !load_index()) {
    return build_index(start, watcher, detail_, true);
  }
  need_index();
  return run_last(start(), watcher);
}

engine::Statistics Walk::run_once(Observer& observer) {
  if (session_.options().filter.keeps_all()) {
    functions_that_ran();
    functions_.tell_apart();
  } else {
    Blind blind;
    run([&]() -> Observer& { return blind; });
  }
  return run_last(observer, {});
}

Pass Walk::prepare_last_pass() {
  if (session_.source().is_growing()) return {clock(), &rules_};
  need_index();
  return {.clock = clock(), .rules = &rules_, .known = &hindsight_};
}

Pass Walk::last_pass(Detail detail) {
  return {.clock = clock(),
          .rules = &rules_,
          .known = &hindsight_,
          .inlined = detail.inlined,
          .may_reorder = true};
}

bool Walk::load_index() {
  if (store_ || !session_.options().uses_index) return index_.has_value();
  store_.emplace(session_.source(), session_.options().source, session_.images());
  index_ = store_->load();
  if (!index_) return false;
  numbers_.emplace(index_->functions, session_.source().history(), functions_);
  index::Unpacker(index_->hindsight, &*numbers_)(rules_, hindsight_);
  return true;
}

void Walk::need_index() {
  if (load_index()) return;
  Blind blind;
  build_index([&]() -> Observer& { return blind; }, {}, {}, false);
}

uint64_t Walk::keep_index() {
  load_index();
  store_->require_place();
  need_index();
  return store_->save(*index_);
}

engine::Statistics Walk::build_index(const Start& start, const Tracker::Watcher& watcher,
                                     Detail detail, bool is_result) {
  std::optional<engine::Statistics> statistics;
  for (bool is_first = true; !statistics;) {
    if (is_first) hindsight_ = {};
    const Pass first{.clock = clock(), .rules = &rules_, .noted = &hindsight_};
    Tracker tracker(functions_, start(), is_first ? first : last_pass({}));
    tracker.watch(watcher);
    functions_.forget_shown();
    IndexBuilder builder(session_, functions_);
    if (store_) tracker.keep_long_calls(&builder.long_calls());
    const bool takes_cuts = store_ || !session_.options().filter.times.empty();
    Feed feed{.filter = kEverything, .detail = detail, .builder = takes_cuts ? &builder : nullptr};
    try {
      statistics = feed_tracker(session_, functions_, tracker, feed);
      tracker.finish();
    } catch (const StartAgain&) {
      statistics.reset();
      continue;
    }
    if (is_first) {
      const bool has_all_rules = match_notes();
      if (!has_all_rules || rules_.notes_switches || hindsight_.tells_more ||
          !hindsight_.long_jumps.empty()) {
        is_first = !has_all_rules;
        statistics.reset();
        continue;
      }
      hindsight_ = {};
    }
    if (is_result) conclude(tracker);
    index_ = builder.finish(tracker, rules_, hindsight_, statistics->gaps);
  }
  numbers_.emplace(index_->functions, session_.source().history(), functions_);
  try {
    if (store_) store_->save(*index_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next command is only slower for it
  }
  return *statistics;
}

// After a first pass. False if that has to be made again, with what this adds to the rules.
bool Walk::match_notes() {
  if (rules_.notes_switches) match_turns(hindsight_, clock());
  const size_t known_forks = rules_.forks.size();
  rules_.forks.merge(match_forks(hindsight_));
  return rules_.forks.size() == known_forks;
}

void Walk::conclude(const Tracker& tracker) {
  functions_.tell_apart();
  warn_about_unknown_stacks(tracker, session_.warnings());
}

engine::Statistics Walk::run_last(Observer& observer, const Tracker::Watcher& watcher) {
  const Filter& filter = session_.options().filter;
  Pass pass = last_pass(detail_);
  std::optional<Windows> windows;
  if (!filter.times.empty() && observer.clips() != Observer::Clips::kNothing)
    pass.windows = &windows.emplace(Windows{filter, session_.source().history(), trace_end()});
  Tracker tracker(functions_, observer, pass);
  tracker.watch(watcher);
  functions_.forget_shown();
  engine::Statistics statistics;
  // Checkpoints do not say which inlined frames are open.
  const bool may_leap = !detail_.inlined && !watcher;
  if (Search* search = observer.as_search(); search != nullptr && may_leap && filter.keeps_all()) {
    statistics = run_search(tracker, *search);
  } else {
    const engine::Selection wanted = selection_for(filter, trace_of(session_));
    Feed feed{filter, detail_, {.end = wanted.end, .is_wanted = wanted.is_wanted}};
    engine::Cut cut;
    if (may_leap && wanted.start != 0) {
      start_before(wanted.start, tracker, feed, cut);
    }
    statistics = feed_tracker(session_, functions_, tracker, feed);
  }
  tracker.finish();
  conclude(tracker);
  return statistics;
}

// See Windows. A checkpoint spares reading all records.
uint64_t Walk::trace_end() const {
  const uint64_t known =
      index_->checkpoints.empty()
          ? 0
          : trace_of(session_).scale.to_nanoseconds(index_->checkpoints.back().time());
  const uint64_t needed =
      std::ranges::max(session_.options().filter.times, {}, &TimeRange::end).end;
  if (known > needed || session_.recording() == nullptr) return known;
  return std::max(known, time_span(*session_.recording()).end);
}

// Moves a pass that has not begun to the last checkpoint before a time, if there is one.
void Walk::start_before(uint64_t time, Tracker& tracker, Feed& feed, engine::Cut& cut) {
  const auto passed = std::span(index_->checkpoints).first(index_->checkpoints_until(time - 1));
  if (passed.empty()) return;
  tracker.restore(passed, *numbers_, feed.filter.keeps_all());
  index::Unpacker{passed.back().state}(feed.progress);
  feed.selection.from = &(cut = passed.back().cut());
}

Walk::Position Walk::advance(Tracker& tracker, uint64_t time) {
  Position position;
  Feed feed{.filter = kEverything, .selection = {.end = time}};
  feed.select_next = [&position](const engine::Cut& end) {
    position.cut = end;
    return std::nullopt;
  };
  engine::Cut cut;
  if (!index_->is_reordered) start_before(time + 1, tracker, feed, cut);
  position.statistics = feed_tracker(session_, functions_, tracker, feed);
  position.progress = std::move(feed.progress);
  return position;
}

std::vector<const Function*> Walk::functions_that_ran() {
  need_index();
  std::vector<bool> ran(numbers_->size());
  for (const index::NumberSet& entered : index_->entered) entered.mark_in(ran);
  std::vector<const Function*> functions(ran.size());
  for (size_t number = 0; number < ran.size(); ++number) {
    if (ran[number]) (functions[number] = numbers_->at(number))->shown = true;
  }
  return functions;
}

void Walk::read_long_calls(LongCalls& calls) {
  need_index();
  calls.unpack(index_->long_calls, *numbers_);
}

void Walk::run_stretches(size_t first, size_t last, Observer& observer, LongCalls* long_calls) {
  const std::span<const index::Checkpoint> checkpoints = index_->checkpoints;
  Tracker tracker(functions_, observer, last_pass({}));
  tracker.keep_long_calls(long_calls);
  tracker.restore(checkpoints.first(first), *numbers_, true);
  const engine::Cut cut = first != 0 ? checkpoints[first - 1].cut() : engine::Cut();
  Feed feed{
      .filter = kEverything,
      .selection = {.end = last < checkpoints.size() ? checkpoints[last].time() : trace::kEndOfTime,
                    .from = first != 0 ? &cut : nullptr}};
  feed_tracker(session_, functions_, tracker, feed);
  if (last == checkpoints.size()) tracker.finish();
}

// Takes the stretches between checkpoints in which a wanted function is entered, and goes on from
// each until its calls have returned. The last stretch is always taken, for the tracker's totals.
engine::Statistics Walk::run_search(Tracker& tracker, Search& search) {
  const std::span<const index::Checkpoint> checkpoints = index_->checkpoints;
  std::vector<bool> wanted;
  for (const Function* function : functions_that_ran()) {
    wanted.push_back(function != nullptr && search.looks_for(*function));
  }
  const auto is_needed = [&](size_t stretch) {
    return stretch >= checkpoints.size() || index_->entered[stretch].has_any(wanted);
  };

  const input::TraceSource& trace = trace_of(session_);
  size_t done = 0;    // of the stretches
  size_t length = 1;  // doubles while a call lasts
  engine::Cut cut;
  const auto select = [&] {
    const uint64_t bytes = done != 0 ? bytes_before(checkpoints[done - 1].cut(), trace) : 0;
    size_t first = done;
    length = search.is_between_calls() ? 1 : 2 * length;
    while (length == 1 && !is_needed(first)) ++first;
    if (first != done) tracker.restore(checkpoints.subspan(done, first - done), *numbers_, true);
    done = first + length;
    while (done <= checkpoints.size() &&
           (is_needed(done) ||
            (first != 0 && !repays_a_stop(checkpoints[done - 1].cut(), bytes, trace)))) {
      ++done;
    }
    return engine::Selection{
        .end = done <= checkpoints.size() ? checkpoints[done - 1].time() : trace::kEndOfTime,
        .from = first != 0 ? &(cut = checkpoints[first - 1].cut()) : nullptr};
  };
  Feed feed{kEverything, detail_, select()};
  feed.select_next = [&](const engine::Cut& /*end*/) {
    return done <= checkpoints.size() ? std::optional(select()) : std::nullopt;
  };
  engine::Statistics statistics = feed_tracker(session_, functions_, tracker, feed);
  statistics.gaps = index_->gaps;
  return statistics;
}

}  // namespace branchline::query::calls
