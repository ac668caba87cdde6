#include "query/code/visits.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/pipeline.h"
#include "perfdata/records.h"

namespace branchline::query::code {
namespace {

using trace::Step;
using Kind = Visit::Kind;
using Outcome = Visit::Outcome;
namespace branch = isa::branch;

// Keeps every answer, and the latest ones where a single load finds them.
template <typename Value>
class Cache {
 public:
  using Key = std::pair<uint64_t, uint64_t>;

  Value* get(Key key, auto look_up) {
    auto& [recent_key, recent] = recent_[Hash()(key) % kRecent];
    if (recent_key == key) return recent;
    const auto [known, is_new] = all_.try_emplace(key);
    if (is_new) known->second = look_up();
    recent_key = key;
    return recent = known->second;
  }

 private:
  static constexpr size_t kRecent = 1 << 13;
  struct Hash {
    size_t operator()(Key key) const {
      return (key.first + (key.second << 20)) * 0x9e3779b97f4a7c15 >> 32;
    }
  };

  std::vector<std::pair<Key, Value*>> recent_{kRecent};
  std::unordered_map<Key, Value*, Hash> all_;
};

Outcome outcome_of(const Step& step, const Instruction& last, const trace::Batch& batch) {
  if (last.decoded.exit != isa::Exit::kConditional) {
    return step.kind == Step::Kind::kBranch || !isa::is_arm(last.set) ? Outcome::kTaken
                                                                      : Outcome::kNotTaken;
  }
  if (step.kind == Step::Kind::kBranch) {
    // CoreSight calls any last instruction a branch.
    return (step.flags & branch::kTraceEnd) != 0 ? Outcome::kUnknown : Outcome::kTaken;
  }
  // A branch out of an address filter is followed by a step at its target.
  constexpr isa::BranchFlags kLeaves = branch::kConditional | branch::kTraceEnd;
  const Step* next = &step + 1;
  const bool leaves = next != std::to_address(batch.steps().end()) && next->count == 0 &&
                      (next->flags & kLeaves) == kLeaves &&
                      next->from != step.from + last.bytes.size();
  return leaves ? Outcome::kTaken : Outcome::kNotTaken;
}

class Worker {
 public:
  Worker(const input::TraceSource& trace, const Filter& filter, CodeMap& code)
      : trace_(trace), filter_(filter), code_(code) {}

  void take(const engine::Run& run, std::vector<Visit>& visits) {
    const trace::Context& context = *run.context;
    const bool is_kept = filter_.keeps_thread(context.thread) && filter_.keeps_cpu(context.cpu);
    // Unwanted steps are joined, but not to one at which the time may have moved.
    bool may_join = false;
    uint64_t now = 0;
    bool knows_time = false;
    for (const Step& step : run.steps) {
      if (const std::optional<Visit> rare = rare_visit(step, *run.batch)) {
        visits.push_back(*rare);
        may_join = knows_time = false;
        continue;
      }
      if (step.kind > Step::Kind::kRange) continue;
      Visit visit{.time = step.time, .count = step.count};
      if (!is_kept || !is_in_time(step)) {
        visit.kind = Kind::kUnselected;
      } else if (step.count != 0) {
        look_up(step, run, visit);
      }
      if (may_join && visit.block == nullptr && visit.kind == visits.back().kind) {
        visits.back().count += visit.count;
        visits.back().time = std::max(visits.back().time, visit.time);
      } else {
        visits.push_back(visit);
      }
      may_join = visit.block == nullptr && knows_time && step.time <= now;
      now = std::exchange(knows_time, true) ? std::max(now, step.time) : step.time;
    }
  }

 private:
  static std::optional<Visit> rare_visit(const Step& step, const trace::Batch& batch) {
    if (step.kind == Step::Kind::kBranch && (step.flags & branch::kTraceBegin) != 0) {
      return Visit{.time = step.time, .kind = Kind::kResume};
    }
    if (step.kind == Step::Kind::kCycles) return Visit{.time = step.from, .kind = Kind::kCycles};
    const bool is_error =
        step.kind == Step::Kind::kEvent && batch.events[step.to].kind == trace::Event::Kind::kError;
    return is_error ? std::optional(Visit{.kind = Kind::kGap}) : std::nullopt;
  }

  // What comes before a stream's first time is in no range.
  bool is_in_time(const Step& step) const {
    if (filter_.times.empty() || trace_.timeless) return true;
    if (step.time == 0) return step.count == 0;
    return filter_.keeps_time(trace_.scale.to_nanoseconds(step.time));
  }

  void look_up(const Step& step, const engine::Run& run, Visit& visit) {
    const history::Memory& memory = run.context->thread.memory;
    visit.block = blocks_.get(
        {reinterpret_cast<uintptr_t>(step.block), uint64_t{step.last} << 16 | step.count},
        [&] { return code_.block_of(step, memory); });
    if (visit.block == nullptr || visit.block->branch == nullptr) return;
    const Instruction& last = *visit.block->branch;
    visit.outcome = outcome_of(step, last, *run.batch);
    if (last.is_indirect() && step.kind == Step::Kind::kBranch && step.to != 0) {
      visit.target =
          places_.get({step.to, memory.version}, [&] { return code_.place_of(step.to, memory); });
    }
  }

  const input::TraceSource& trace_;
  const Filter& filter_;
  CodeMap& code_;
  Cache<Block> blocks_;
  Cache<const Place> places_;
};

// What the jobs of one pass share.
struct Crew {
  const input::TraceSource& trace;
  const Filter& filter;
  CodeMap& code;
  Visitor& visitor;
  std::vector<std::unique_ptr<Worker>> workers;
  std::vector<std::optional<uint64_t>> epochs;  // by stream
};

class Job final : public engine::WindowJob {
 public:
  explicit Job(Crew& crew) : crew_(crew) {}

  void prepare(const engine::Window& window) override { window_ = &window; }

  void process(const engine::Window& window, unsigned number) override {
    std::unique_ptr<Worker>& worker = crew_.workers[number];
    if (!worker) worker = std::make_unique<Worker>(crew_.trace, crew_.filter, crew_.code);
    visits_.clear();
    ends_.clear();
    for (const auto& item : window.items) {
      if (const auto* run = std::get_if<engine::Run>(&item)) worker->take(*run, visits_);
      ends_.push_back(visits_.size());
    }
  }

  void finish() override {
    for (size_t i = 0, start = 0; i < ends_.size(); start = ends_[i++]) {
      if (const auto* placed = std::get_if<engine::PlacedRecord>(&window_->items[i])) {
        crew_.visitor.end_thread(perfdata::read_task(placed->record).tid);
        continue;
      }
      const auto& run = std::get<engine::Run>(window_->items[i]);
      const uint64_t epoch = run.context->epoch;
      if (std::exchange(crew_.epochs[run.stream], epoch).value_or(epoch) != epoch) {
        crew_.visitor.interrupt(run.stream);
      }
      crew_.visitor.take(run.stream, *run.context,
                         std::span(visits_).subspan(start, ends_[i] - start));
    }
  }

 private:
  Crew& crew_;
  const engine::Window* window_ = nullptr;
  std::vector<Visit> visits_;
  std::vector<size_t> ends_;  // of each item's visits
};

}  // namespace

engine::Statistics visit_code(Session& session, const Filter& filter, CodeMap& code,
                              VisitRequest request, Visitor& visitor) {
  using Cycles = trace::Request::Cycles;
  const SessionOptions& options = session.options();
  const input::TraceSource& trace = *session.source().trace();
  Crew crew{trace, filter, code, visitor};
  crew.workers.resize(options.jobs);
  crew.epochs.resize(trace.streams.size());
  engine::Plan plan{.request = {.depth = trace::Depth::kInstructions,
                                .cycles = request.cycles ? Cycles::kApproximate : Cycles::kNone},
                    .selection = selection_for(filter, trace),
                    .jobs = options.jobs,
                    .chunk_size = options.chunk_size,
                    .in_order = options.jobs == 1,
                    .make_job = [&] { return std::make_unique<Job>(crew); },
                    .on_progress = options.on_progress};
  plan.selection.has_all_records = false;
  if (request.follows_threads) {
    plan.selection.cpus.clear();
    plan.wants_record = [](const perfdata::Record& record) {
      return record.type == perfdata::RecordType::kExit;
    };
  }
  return engine::run_pipeline(session.source(), session.images(), plan);
}

}  // namespace branchline::query::code
