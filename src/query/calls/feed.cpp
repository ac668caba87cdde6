#include "query/calls/feed.h"

#include <algorithm>
#include <memory>

#include "engine/pipeline.h"
#include "query/calls/index_builder.h"
#include "query/calls/path_effects.h"
#include "query/calls/subtrees.h"

namespace branchline::query::calls {
namespace {

// In steps. A larger window leaves the tracker less to do, but many windows of trails would take
// much memory.
constexpr size_t kWindowSize = 16384;
constexpr unsigned kFewJobs = 8;

struct Worker {
  TransferExtractor extractor;
  SubtreeFinder finder;
};

class Job;

// What the jobs of one run share.
struct Crew {
  Session& session;
  Functions& functions;
  Tracker& tracker;
  Feed& feed;
  bool finds_subtrees;
  std::vector<std::unique_ptr<Worker>> workers;
  PathEffects paths;
  PieceCounter* counter = tracker.piece_counter();
  PieceTable pieces;
  std::vector<Job*> jobs;

  Worker& worker(unsigned number) {
    std::unique_ptr<Worker>& own = workers[number];
    if (!own) {
      // NOLINTNEXTLINE(modernize-make-unique): it would have to move the members
      own.reset(new Worker{{session.source(), session.images(), feed.filter, functions, feed.detail,
                            &paths, counter != nullptr ? &pieces : nullptr},
                           SubtreeFinder(functions, clock_of(session.source()) == Clock::kNone)});
    }
    return *own;
  }
};

class Job final : public engine::WindowJob {
 public:
  explicit Job(Crew& crew) : crew_(crew) { crew.jobs.push_back(this); }

  void prepare(const engine::Window& window) override { window_ = &window; }

  void process(const engine::Window& window, unsigned number) override {
    count_pieces(number);
    Worker& worker = crew_.worker(number);
    worker.extractor.extract(window.items, transfers_);
    if (!crew_.finds_subtrees) return;
    const LongCalls* const long_calls = crew_.tracker.long_calls();
    worker.finder.find(
        transfers_, long_calls != nullptr ? std::optional(long_calls->threshold()) : std::nullopt);
  }

  void finish() override {
    Feed& feed = crew_.feed;
    if (window_->cut) feed.builder->take_cut(*window_->cut, crew_.tracker, feed.progress);
    if (crew_.counter != nullptr) {
      accounts_.resize(std::max(accounts_.size(), transfers_.list.size()));
      crew_.counter->follow(crew_.tracker, transfers_, accounts_);
    } else {
      crew_.tracker.add(transfers_);
    }
    for (const auto& [stream, instructions, frequency] : transfers_.progress) {
      StreamProgress& total = feed.progress[stream];
      total = {stream, total.instructions + instructions, frequency ? frequency : total.frequency};
    }
  }

  // Those of its last window, which had to wait for the tracker.
  void count_pieces(unsigned worker) {
    const std::span<const Piece> pieces = transfers_.pieces.items();
    if (!pieces.empty()) crew_.counter->count(pieces, accounts_, worker);
  }

 private:
  Crew& crew_;
  const engine::Window* window_ = nullptr;
  Transfers transfers_;
  std::vector<uint32_t> accounts_;  // by transfer
};

}  // namespace

engine::Statistics feed_tracker(Session& session, Functions& functions, Tracker& tracker,
                                Feed& feed) {
  const SessionOptions& options = session.options();
  const input::TraceSource& trace = *session.source().trace();
  const bool by_instruction = feed.detail.inlined || feed.detail.lines;
  const bool takes_trails = !by_instruction && trace.protocol->numbers_paths();
  Crew crew{session, functions, tracker, feed, !by_instruction && tracker.takes_subtrees()};
  crew.workers.resize(options.jobs);
  feed.progress.resize(trace.streams.size());
  engine::Plan plan{
      .request = {.depth = trace::Depth::kInstructions,
                  .trail_length = takes_trails ? trace::Request::kLongTrail : uint16_t{0}},
      .selection = feed.selection,
      .wants_record = TransferExtractor::wants,
      .jobs = options.jobs,
      .chunk_size = options.chunk_size,
      .window_size = takes_trails && options.jobs > kFewJobs ? kWindowSize / 8 : kWindowSize,
      .in_order = options.jobs == 1,
      .make_job = [&] { return std::make_unique<Job>(crew); },
      .on_progress = options.on_progress,
      .cut_spacing = feed.builder != nullptr ? feed.builder->cut_spacing() : 0,
  };
  plan.selection.has_all_records = false;
  if (crew.counter != nullptr) {
    plan.on_end = [&crew](TaskPool& pool) {
      pool.for_each(crew.jobs.size(),
                    [&](size_t index, unsigned worker) { crew.jobs[index]->count_pieces(worker); });
      crew.counter->take_code(crew.pieces.spell_out(pool));
    };
  }
  if (feed.select_next) {
    plan.select_next = [&feed](const engine::Cut& end) {
      std::optional<engine::Selection> next = feed.select_next(end);
      if (next) next->has_all_records = false;
      return next;
    };
  }
  return engine::run_pipeline(session.source(), session.images(), plan);
}

}  // namespace branchline::query::calls
