#include "query/marks.h"

#include <map>
#include <memory>
#include <utility>

#include "base/error.h"
#include "engine/pipeline.h"
#include "perfdata/cursor.h"
#include "perfdata/marks.h"
#include "query/calls/clock.h"

namespace branchline::query {
namespace {

namespace marks = perfdata::marks;
using trace::Step;

bool starts_mark(const Step& step) {
  constexpr uint64_t kX86Jump = 2;
  constexpr uint64_t kArmJump = 4;
  const uint64_t length = step.to - step.from - marks::kSignatureSize;
  if ((length != kX86Jump && length != kArmJump) || step.block == nullptr) return false;
  const Bytes jump = step.instruction();
  const Bytes file = step.block->image().bytes();
  const uint64_t end = step.block->offset + step.block->starts[step.last] + length;
  if (jump.size() != length || end + marks::kSignatureSize > file.size()) return false;
  return as_text(file.subspan(end, marks::kSignatureSize)) ==
         (length == kX86Jump ? marks::kX86Signature : marks::kArmSignature);
}

class Reader {
 public:
  Reader(const Session& session, const std::function<void(const Mark&)>& visit)
      : trace_(*session.source().trace()),
        filter_(session.options().filter),
        has_times_(calls::clock_of(session.source()) != calls::Clock::kNone),
        visit_(visit) {}

  void take(const engine::Run& run) {
    const trace::Context& context = *run.context;
    const auto [epoch, is_new] = epochs_.try_emplace(run.stream, context.epoch);
    std::vector<Begun>& begun = begun_[context.thread.identity];
    if (std::exchange(epoch->second, context.epoch) != context.epoch) begun.clear();
    for (const Step& step : run.steps) {
      if (step.time != 0) time_ = step.time;
      if (step.kind == Step::Kind::kEvent) {
        const trace::Event& event = run.batch->events[step.to];
        if (event.kind == trace::Event::Kind::kError) begun.clear();
        if (event.kind == trace::Event::Kind::kWrite) {
          report(event.payload, step.from, time_, context);
        }
      } else if (step.kind != Step::Kind::kBranch) {
        continue;
      } else if (starts_mark(step)) {
        begin(step, begun);
      } else if (!begun.empty() && follow(step, begun.back())) {
        report(begun.back().number, begun.back().loop, begun.back().time, context);
        begun.pop_back();
      }
    }
    if (begun.empty()) begun_.erase(context.thread.identity);
  }

 private:
  struct Begun {
    uint64_t loop;  // its address
    uint64_t time;
    uint64_t number = 0;
    uint64_t bit = 1;
  };

  // A signal handler may write a mark in the midst of another, and may never return to that.
  void begin(const Step& step, std::vector<Begun>& begun) const {
    constexpr size_t kDeepest = 8;
    if (begun.size() == kDeepest) begun.erase(begun.begin());
    begun.push_back({step.to, time_});
  }

  // Returns whether the mark is complete.
  static bool follow(const Step& step, Begun& mark) {
    const auto is_inside = [&](uint64_t address) {
      return address - mark.loop <= marks::kLongestLoop;
    };
    if (!is_inside(step.from) || !is_inside(step.to) || step.instruction().empty()) return false;
    if ((step.flags & isa::branch::kConditional) == 0) return true;
    if (step.to == mark.loop) {
      mark.bit <<= 1;
    } else {
      mark.number |= mark.bit;
    }
    return false;
  }

  void report(uint64_t number, uint64_t address, uint64_t ticks,
              const trace::Context& context) const {
    const uint64_t time = has_times_ ? trace_.scale.to_nanoseconds(ticks) : 0;
    if (filter_.keeps_thread(context.thread) && filter_.keeps_cpu(context.cpu) &&
        (!has_times_ || filter_.keeps_time(time))) {
      visit_({number, time, context.thread, context.cpu, address});
    }
  }

  const input::TraceSource& trace_;
  const Filter& filter_;
  bool has_times_;
  const std::function<void(const Mark&)>& visit_;
  std::map<uint64_t, std::vector<Begun>> begun_;  // by thread
  std::map<size_t, uint64_t> epochs_;             // by stream
  uint64_t time_ = 0;
};

class MarkJob final : public engine::WindowJob {
 public:
  explicit MarkJob(Reader& reader) : reader_(reader) {}

  void prepare(const engine::Window& window) override {
    for (const auto& item : window.items) reader_.take(std::get<engine::Run>(item));
  }
  void process(const engine::Window& /*window*/, unsigned /*worker*/) override {}
  void finish() override {}

 private:
  Reader& reader_;
};

}  // namespace

engine::Statistics find_marks(Session& session, const std::function<void(const Mark&)>& visit) {
  const SessionOptions& options = session.options();
  const input::TraceSource* trace = session.source().trace();
  if (trace == nullptr || trace->content == input::TraceSource::Content::kOperations) {
    throw Error("{}: holds no trace of branches; make one with 'branchline record'",
                options.source.path);
  }
  Reader reader(session, visit);
  // A mark may end after the time or on another CPU than it began, so the whole trace is read.
  const engine::Plan plan{.request = {.depth = trace::Depth::kBranches},
                          .jobs = options.jobs,
                          .chunk_size = options.chunk_size,
                          .in_order = true,
                          .make_job = [&] { return std::make_unique<MarkJob>(reader); },
                          .on_progress = options.on_progress};
  return engine::run_pipeline(session.source(), session.images(), plan);
}

std::vector<perfdata::Trigger> triggers_of(const Session& session) {
  std::vector<perfdata::Trigger> triggers;
  if (session.recording() == nullptr) return triggers;
  perfdata::FileCursor cursor(*session.recording());
  while (const perfdata::Record* record = cursor.next()) {
    if (auto trigger = perfdata::read_trigger(*record)) triggers.push_back(std::move(*trigger));
  }
  return triggers;
}

}  // namespace branchline::query
