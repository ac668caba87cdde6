#include "query/health.h"

#include <algorithm>
#include <optional>
#include <unordered_set>
#include <utility>

#include "engine/pipeline.h"
#include "query/calls/clock.h"
#include "query/calls/transfers.h"

namespace branchline::query {
namespace {

using trace::Step;

class Examiner {
 public:
  Examiner(const Session& session, Health& health)
      : source_(session.source()),
        filter_(session.options().filter),
        health_(health),
        timeless_(calls::clock_of(source_) == calls::Clock::kNone) {}

  void take(const engine::Run& run) {
    const input::TraceSource& trace = *source_.trace();
    Stream& stream = streams_[run.stream];
    const bool is_first = !stream.epoch && !run.steps.empty();
    const bool ran_before = !threads_.insert(run.context->thread.identity).second;
    const uint64_t epoch =
        std::exchange(stream.epoch, run.context->epoch).value_or(run.context->epoch);
    const bool by_time = !filter_.times.empty() && !timeless_;
    bool breaks = epoch != run.context->epoch ||
                  (is_first && ran_before && calls::is_midway(*run.batch, run.steps.front()));
    if (!filter_.keeps_thread(run.context->thread)) {
      stream.time = 0;
      return;
    }
    for (const Step& step : run.steps) {
      if (by_time && !filter_.keeps_time(trace.scale.to_nanoseconds(step.time))) {
        stream.time = 0;
        breaks = false;
        continue;
      }
      if (breaks) [[unlikely]] {
        ++health_.breaks;
        stream.lost = true;
        breaks = false;
      }
      if (step.kind == Step::Kind::kEvent) take_event(stream, run.batch->events[step.to]);
      if (step.time > stream.time) advance(stream, step);
      if (step.kind > Step::Kind::kRange) continue;
      health_.instructions += step.count;
      stream.lost &= step.count == 0;
      stream.running = step.count != 0 && (step.flags & isa::branch::kTraceEnd) == 0;
    }
  }

  void finish() {
    for (const auto& [image, count] : unreadable_) {
      const std::string problem = image->problem();
      (problem.empty() ? health_.errors[trace::ErrorCode::kNoInstruction]
                       : health_.missing[problem]) += count;
    }
    const input::TraceSource* trace = source_.trace();
    if (trace == nullptr) return;
    const uint64_t all = timeless_ ? health_.statistics.trace_bytes : ticks_;
    const uint64_t lost = timeless_ ? health_.statistics.gaps.bytes : lost_ticks_;
    if (all != 0)
      health_.share_decoded =
          1 - static_cast<double>(std::min(lost, all)) / static_cast<double>(all);
    if (health_.instructions == 0 && trace->content == input::TraceSource::Content::kFlow)
      health_.share_decoded = 0;
    if (const uint64_t run = health_.losses.instructions_run.value_or(0);
        run > health_.instructions) {
      health_.share_decoded =
          std::min(health_.share_decoded,
                   static_cast<double>(health_.instructions) / static_cast<double>(run));
    }

    uint64_t left = 0;
    for (const auto& [ticks, count] : clock_steps_) left += count;
    left /= 2;
    for (auto step = clock_steps_.begin(); step != clock_steps_.end() && !timeless_; ++step) {
      health_.resolution =
          std::max<uint64_t>(trace->scale.to_nanoseconds(step->first) - trace->scale.zero, 1);
      if (step->second > left) break;
      left -= step->second;
    }
  }

 private:
  struct Stream {
    std::optional<uint64_t> epoch;
    uint64_t time = 0;
    bool running = false;
    bool lost = false;  // since an error, no instruction has been decoded
  };

  void take_event(Stream& stream, const trace::Event& event) {
    if (event.kind != trace::Event::Kind::kError) return;
    if (!event.in_guest) {
      ++(event.unreadable != nullptr ? unreadable_[event.unreadable] : health_.errors[event.error]);
    }
    stream.lost = true;
    stream.running = false;
  }

  // Time in which tracing was off, as in the kernel, is neither decoded nor lost.
  void advance(Stream& stream, const Step& step) {
    constexpr uint64_t kClockStepsSampled = 1 << 16;
    const uint64_t before = std::exchange(stream.time, step.time);
    if (before == 0 || !(stream.lost || stream.running)) return;
    ticks_ += step.time - before;
    if (stream.lost) {
      lost_ticks_ += step.time - before;
    } else if (clock_step_count_++ < kClockStepsSampled) {
      ++clock_steps_[step.time - before];
    }
  }

  const input::Source& source_;
  const Filter& filter_;
  Health& health_;
  bool timeless_;
  std::map<size_t, Stream> streams_;
  std::unordered_set<uint64_t> threads_;
  std::map<const symbols::Image*, uint64_t> unreadable_;
  uint64_t ticks_ = 0;
  uint64_t lost_ticks_ = 0;
  std::map<uint64_t, uint64_t> clock_steps_;
  uint64_t clock_step_count_ = 0;
};

class Job final : public engine::WindowJob {
 public:
  explicit Job(Examiner& examiner) : examiner_(examiner) {}

  void prepare(const engine::Window& /*window*/) override {}
  void process(const engine::Window& window, unsigned /*worker*/) override {
    for (const auto& item : window.items) examiner_.take(std::get<engine::Run>(item));
  }
  void finish() override {}

 private:
  Examiner& examiner_;
};

}  // namespace

Health examine(Session& session) {
  const SessionOptions& options = session.options();
  Health health{.losses = Losses(session.source(), options.filter)};
  health.errors = health.losses.errors;
  health.cut_short = health.losses.unfinished ||
                     (session.recording() != nullptr && session.recording()->is_damaged());
  Examiner examiner(session, health);
  engine::Plan plan{.request = {.depth = trace::Depth::kInstructions},
                    .jobs = options.jobs,
                    .chunk_size = options.chunk_size,
                    .in_order = true,
                    .make_job = [&] { return std::make_unique<Job>(examiner); },
                    .on_progress = options.on_progress};
  if (const input::TraceSource* trace = session.source().trace()) {
    plan.selection = selection_for(options.filter, *trace);
  }
  health.statistics = engine::run_pipeline(session.source(), session.images(), plan);
  examiner.finish();
  return health;
}

}  // namespace branchline::query
