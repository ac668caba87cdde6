#include "query/code/counts.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "query/calls/clock.h"
#include "query/code/visits.h"

namespace branchline::query::code {
namespace {

using Kind = Visit::Kind;

class Counter final : public Visitor {
 public:
  Counter(const input::TraceSource& trace, TimeUnit unit)
      : scale_(unit == TimeUnit::kCycles ? input::TimeScale() : trace.scale),
        unit_(unit),
        intervals_(trace.streams.size()) {}

  void take(size_t stream, const trace::Context& /*context*/,
            std::span<const Visit> visits) override {
    for (const Visit& visit : visits) {
      if (visit.kind == Kind::kRun) instructions += visit.count;
      if (visit.block != nullptr) count(visit);
      if (unit_ != TimeUnit::kNone) keep_time(visit, intervals_[stream]);
    }
  }

  void interrupt(size_t stream) override { intervals_[stream].restart(std::nullopt); }

  // Whether most readings of the clock were close enough to tell instructions apart.
  bool is_fine() const { return 2 * fine_readings_ > readings_; }

  uint64_t instructions = 0;
  double time = 0;

 private:
  // What a stream has run since its clock last moved.
  struct Interval {
    std::optional<uint64_t> start;
    std::vector<Block*> blocks;
    uint64_t instructions = 0;
    uint64_t selected = 0;  // of those
    uint64_t cycles = 0;    // as last stated

    void restart(std::optional<uint64_t> time) {
      start = time;
      blocks.clear();
      instructions = selected = 0;
    }
  };

  static void count(const Visit& visit) {
    ++visit.block->runs;
    if (visit.outcome == Visit::Outcome::kUnknown) return;
    Instruction& branch = *visit.block->branch;
    const bool is_taken = visit.outcome == Visit::Outcome::kTaken;
    branch.taken += is_taken ? 1 : 0;
    branch.not_taken += is_taken ? 0 : 1;
    if (branch.is_indirect() && is_taken) ++branch.targets[visit.target];
  }

  void keep_time(const Visit& visit, Interval& interval) {
    const bool by_cycles = unit_ == TimeUnit::kCycles;
    if (visit.kind == Kind::kCycles) {
      interval.cycles = visit.time;
      return;
    }
    const uint64_t now = by_cycles ? interval.cycles : visit.time;
    if (visit.kind == Kind::kGap) return interval.restart(std::nullopt);
    if (visit.kind == Kind::kResume) {
      // Cycles are counted only while trace is on, but the clock also runs in between.
      if (!by_cycles) interval.restart(now != 0 ? std::optional(now) : std::nullopt);
      return;
    }
    if (!interval.start) {
      if (now != 0) interval.start = now;
      return;
    }
    interval.instructions += visit.count;
    interval.selected += visit.kind == Kind::kRun ? visit.count : 0;
    // This bounds the memory. A clock that is so coarse is not shown anyway.
    constexpr size_t kMostBlocks = 1 << 20;
    if (visit.block != nullptr && interval.blocks.size() < kMostBlocks) {
      interval.blocks.push_back(visit.block);
    }
    if (now > *interval.start) close(interval, now);
  }

  void close(Interval& interval, uint64_t now) {
    constexpr uint64_t kFineEnough = 100;  // nanoseconds, as in `check`
    const uint64_t length = scale_.to_nanoseconds(now) - scale_.to_nanoseconds(*interval.start);
    ++readings_;
    fine_readings_ += unit_ == TimeUnit::kCycles || length <= kFineEnough ? 1 : 0;
    if (interval.selected != 0) {
      const double each = static_cast<double>(length) / static_cast<double>(interval.instructions);
      for (Block* block : interval.blocks) block->time += each;
      time += each * static_cast<double>(interval.selected);
    }
    interval.restart(now);
  }

  input::TimeScale scale_;
  TimeUnit unit_;
  std::vector<Interval> intervals_;  // by stream
  uint64_t readings_ = 0;
  uint64_t fine_readings_ = 0;
};

TimeUnit unit_to_try(const input::Source& source) {
  if (source.trace()->coarse_clock) return TimeUnit::kCycles;
  return calls::clock_of(source) != calls::Clock::kNone ? TimeUnit::kNanoseconds : TimeUnit::kNone;
}

auto order_of(const Instruction* instruction) {
  return std::pair(instruction->position(), as_text(instruction->bytes));
}

}  // namespace

Counts::Counts(Session& session, const Filter& filter, calls::Functions& functions,
               CodeMap::Wanted is_wanted)
    : code_(session, functions, std::move(is_wanted)) {
  const TimeUnit unit = unit_to_try(session.source());
  Counter counter(*session.source().trace(), unit);
  statistics_ = visit_code(session, filter, code_, {.cycles = unit == TimeUnit::kCycles}, counter);
  functions.tell_apart();
  instructions_ = counter.instructions;
  if (counter.is_fine()) {
    unit_ = unit;
    time_ = counter.time;
  }

  // Blocks are numbered as the workers met them, and a sum of doubles depends on its order.
  std::vector<const Block*> blocks;
  for (const Block& block : code_.blocks()) blocks.push_back(&block);
  std::ranges::sort(blocks, {}, &Block::time);
  for (const Block* block : blocks) {
    for (Instruction* instruction : block->instructions) {
      instruction->count += block->runs;
      if (unit_ != TimeUnit::kNone) instruction->time += block->time;
    }
  }
  group_by_function();
}

void Counts::group_by_function() {
  std::map<std::pair<const calls::Function*, const symbols::Image*>, size_t> indexes;
  for (const Instruction& instruction : code_.instructions()) {
    const Place& place = *instruction.place;
    const auto [index, is_new] =
        indexes.try_emplace({place.function, place.image}, functions_.size());
    if (is_new) functions_.push_back({place.function, place.image});
    functions_[index->second].instructions.push_back(&instruction);
  }
  for (FunctionCounts& function : functions_) {
    std::ranges::sort(function.instructions, {}, order_of);
    for (const Instruction* instruction : function.instructions) {
      function.count += instruction->count;
      function.time += instruction->time;
    }
  }
  std::ranges::sort(functions_, {}, [](const FunctionCounts& one) {
    return std::tuple(~one.count, std::string_view(one.function->name), one.image->file().index,
                      one.instructions[0]->position());
  });
}

}  // namespace branchline::query::code
