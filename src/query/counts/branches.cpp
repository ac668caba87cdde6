#include "query/counts/branches.h"

#include <memory>

#include "engine/pipeline.h"
#include "query/counts/path_totals.h"

namespace branchline::query::counts {
namespace {

using trace::Step;
namespace branch = isa::branch;

// Where a stream's last branch led. Address 0 if that is not known.
struct Arrival {
  uint64_t address = 0;
  isa::BranchFlags flags = 0;
  uint8_t marks = 0;
  uint64_t epoch = 0;
};

const trace::Event* error_in(const Step& step, const engine::Run& run) {
  if (step.kind != Step::Kind::kEvent) return nullptr;
  const trace::Event& event = run.batch->events[step.to];
  return event.kind == trace::Event::Kind::kError ? &event : nullptr;
}

bool breaks_off(const Step& step, const engine::Run& run) {
  return step.kind == Step::Kind::kPause || error_in(step, run) != nullptr;
}

constexpr isa::BranchFlags kRareFlags =
    branch::kAsync | branch::kAbort | branch::kInterrupt | branch::kTraceBegin | branch::kTraceEnd;

uint8_t mark_of(const Arrival& arrival) {
  return (arrival.flags & (branch::kReturn | branch::kTraceBegin)) != 0 ? BranchRange::kAfterReturn
                                                                        : 0;
}

// Whether it may be a call from a target into another file.
bool departs(uint64_t from, uint64_t to, isa::BranchFlags flags) {
  return !in_one_target(from, to) && from != kOutside &&
         (flags & (branch::kReturn | branch::kAsync)) == 0;
}

void qualify(BranchRange& branch_range, const Step& step, const Arrival& arrival,
             bool ends_at_last) {
  const auto has = [&](isa::BranchFlags flags) { return (step.flags & flags) == flags; };
  const bool interrupts = has(branch::kAsync) || has(branch::kAbort) ||
                          (has(branch::kCall | branch::kInterrupt) && step.block == nullptr);
  const bool resumes = (has(branch::kTraceBegin) && (arrival.flags & branch::kAsync) != 0) ||
                       (has(branch::kReturn | branch::kInterrupt) &&
                        !in_one_target(branch_range.from, branch_range.to));
  if (interrupts || resumes) branch_range.marks |= BranchRange::kInterruption;
  // Some trace ends at the last instruction that ran, even if that was the previous branch.
  if (interrupts && !(ends_at_last && has(branch::kTraceEnd)))
    branch_range.marks |= BranchRange::kCutShort;
  if ((arrival.marks & Step::kSuperseded) != 0) branch_range.start = kOutside;
  // A conditional branch that leaves an address filter has its target for a source, as in perf.
  if (has(branch::kTraceEnd | branch::kConditional) && step.from == step.to)
    branch_range.start = kOutside;
}

class Worker final : public trace::BranchRangeSink {
 public:
  Worker(Session& session, const BranchQuery& query)
      : tally(session, query),
        session_(session),
        query_(query),
        trace_(*session.source().trace()) {}

  void take(const engine::Run& run, Arrival arrival) {
    const Filter& filter = session_.options().filter;
    if (!filter.keeps_thread(run.context->thread)) return;
    Places& places = tally.places;
    places.use(run.context->thread.memory);
    const bool ends_at_last = session_.source().format()->ends_at_last_instruction;
    const bool any_time = filter.times.empty() || trace_.timeless;
    const auto is_in_time = [&](const Step& step) {
      return any_time || filter.keeps_time(trace_.scale.to_nanoseconds(step.time));
    };

    Region here = places.region_of(arrival.address);
    for (const Step& step : run.steps) {
      if (step.kind != Step::Kind::kBranch) [[unlikely]] {
        const trace::Event* error = error_in(step, run);
        if (error != nullptr) note(*error);
        if (breaks_off(step, run)) {
          // The address of an endless loop is that of a branch's target.
          const bool ends_run = error == nullptr || error->error != trace::ErrorCode::kEndlessLoop;
          if (ends_run && is_in_time(step)) add_last_run(arrival, step.from, here);
          arrival = {};
        }
        if (step.kind == Step::Kind::kCounted) {
          arrival = {step.to, step.flags};
          here = places.region_of(arrival.address);
        }
        continue;
      }
      tally.found.has_branches = true;
      BranchRange branch_range;
      branch_range.start = arrival.address - here.start <= step.from - here.start
                               ? here.place_of(arrival.address)
                               : kOutside;
      if (!here.contains(step.from)) [[unlikely]] {
        here = places.region_of(step.from);
        branch_range.start = kOutside;
      }
      branch_range.from = here.place_of(step.from);
      if (!here.contains(step.to)) [[unlikely]]
        here = places.region_of(step.to);
      branch_range.to = here.place_of(step.to);
      branch_range.marks = mark_of(arrival);
      if ((step.flags & kRareFlags) != 0) [[unlikely]]
        qualify(branch_range, step, arrival, ends_at_last);
      arrival = {step.to, step.flags, step.marks};
      if (branch_range.from == kOutside && branch_range.to == kOutside) continue;
      if (!is_in_time(step)) continue;
      branch_ranges_.add(branch_range);
      if (query_.with_departures && departs(branch_range.from, branch_range.to, step.flags) &&
          here.image != nullptr) {
        tally.add_departure(branch_range.from, *here.image, here.offset_of(step.to), 1);
      }
    }
  }

  void add_range(const trace::Block& first, const trace::Block& last, bool after_return,
                 uint64_t count) override {
    tally.add_range({tally.places.place_of(first), place_of_last(last), count},
                    after_return ? BranchRange::kAfterReturn : 0);
  }

  void add_branch(const trace::Block& source, const trace::Block& target, uint64_t count) override {
    const uint64_t from = place_of_last(source);
    const uint64_t to = tally.places.place_of(target);
    tally.add(BranchCounts::kTaken, {from, to, count});
    if (query_.with_departures && departs(from, to, source.flags)) {
      tally.add_departure(from, target.image(), target.offset, count);
    }
  }

  bool has_steps() const { return !branch_ranges_.empty(); }

  void tally_steps() {
    for (const auto& [branch_range, count] : branch_ranges_.slots()) {
      if (count != 0) tally.add(branch_range, count);
    }
  }

  Tally tally;

 private:
  uint64_t place_of_last(const trace::Block& block) {
    const uint64_t place = tally.places.place_of(block);
    return place != kOutside ? place + block.last_offset : kOutside;
  }

  // What ran between the last branch and `end`, where trace broke off.
  void add_last_run(const Arrival& arrival, uint64_t end, const Region& here) {
    if (!here.is_target || !here.contains(arrival.address)) return;
    if (end <= arrival.address || !here.contains(end - 1)) return;
    branch_ranges_.add({here.place_of(arrival.address), here.place_of(end), kOutside,
                        static_cast<uint8_t>(mark_of(arrival) | BranchRange::kCutShort |
                                             BranchRange::kInterruption)});
  }

  void note(const trace::Event& error) {
    if (error.unreadable == nullptr) return;
    tally.found.unreadable.insert(error.unreadable);
    tally.found.images.insert(error.unreadable);
  }

  Session& session_;
  const BranchQuery& query_;
  const input::TraceSource& trace_;
  BranchRangeTable branch_ranges_;  // of the steps
};

Branches add_up_workers(const std::vector<std::unique_ptr<Worker>>& workers,
                        const PathTotals& paths, TaskPool& pool) {
  const std::vector<PathTotals::Part> parts = paths.parts();
  size_t all_paths = 0;
  for (const PathTotals::Part& part : parts) all_paths += part.totals.size();
  pool.for_each(parts.size(), [&](size_t index, unsigned worker) {
    workers[worker]->tally.expect(all_paths / workers.size());
    parts[index].table->spell_out(parts[index].first, parts[index].totals, *workers[worker]);
  });
  std::vector<Worker*> busy;
  std::vector<Tally*> tallies;
  for (const auto& worker : workers) {
    if (worker->has_steps()) busy.push_back(worker.get());
    tallies.push_back(&worker->tally);
  }
  pool.for_each(busy.size(), [&](size_t index, unsigned) { busy[index]->tally_steps(); });
  return add_up(tallies, pool);
}

// All that carries from window to window is where each stream's last branch led.
class Job final : public engine::WindowJob {
 public:
  Job(std::vector<std::unique_ptr<Worker>>& workers, std::vector<Arrival>& streams,
      PathTotals& paths)
      : workers_(workers), streams_(streams), paths_(paths) {}

  void prepare(const engine::Window& window) override {
    arrivals_.clear();
    for (const auto& item : window.items) {
      const auto& run = std::get<engine::Run>(item);
      Arrival& last = streams_[run.stream];
      if (last.epoch != run.context->epoch) last = {.epoch = run.context->epoch};
      arrivals_.push_back(last);
      for (auto step = run.steps.rbegin(); step != run.steps.rend(); ++step) {
        const bool is_branch =
            step->kind == Step::Kind::kBranch || step->kind == Step::Kind::kCounted;
        if (!is_branch && !breaks_off(*step, run)) continue;
        last = {is_branch ? step->to : 0, step->flags, step->marks, last.epoch};
        break;
      }
    }
  }

  void process(const engine::Window& window, unsigned worker) override {
    for (size_t i = 0; i < window.items.size(); ++i) {
      const auto& run = std::get<engine::Run>(window.items[i]);
      workers_[worker]->take(run, arrivals_[i]);
      if (run.steps.back().kind == Step::Kind::kHits) paths_.add(*run.batch);
    }
  }

  void finish() override {}

 private:
  std::vector<std::unique_ptr<Worker>>& workers_;
  std::vector<Arrival>& streams_;
  PathTotals& paths_;
  std::vector<Arrival> arrivals_;  // before each run
};

}  // namespace

Branches count_branches(Session& session, const BranchQuery& query) {
  constexpr size_t kStepsPerWindow = 1 << 15;
  const SessionOptions& options = session.options();
  std::vector<std::unique_ptr<Worker>> workers(options.jobs);
  for (auto& worker : workers) worker = std::make_unique<Worker>(session, query);
  std::vector<Arrival> streams(session.source().trace()->streams.size());

  PathTotals paths;
  const Filter& filter = options.filter;
  const bool takes_all =
      filter.times.empty() && filter.pids.empty() && filter.tids.empty() && filter.comms.empty();

  Branches all;
  const engine::Statistics statistics = engine::run_pipeline(
      session.source(), session.images(),
      {.request = {.depth = trace::Depth::kBranches, .adds_up_branches = takes_all},
       .selection = selection_for(options.filter, *session.source().trace()),
       .jobs = options.jobs,
       .chunk_size = options.chunk_size,
       .window_size = kStepsPerWindow,
       .make_job = [&] { return std::make_unique<Job>(workers, streams, paths); },
       .on_progress = options.on_progress,
       .on_end = [&](TaskPool& pool) { all = add_up_workers(workers, paths, pool); }});
  all.statistics = statistics;
  return all;
}

}  // namespace branchline::query::counts
