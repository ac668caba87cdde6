#pragma once

// Turns steps into samples, as --itrace asks.
//
// What carries from step to step is a small value for each stream and each thread. To let workers
// synthesize windows at once, the main thread first skims each window with no consumer, which is
// far cheaper than making the samples, and gives the worker a copy of the state from before.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/warnings.h"
#include "engine/merger.h"
#include "perf_compat/samples/itrace.h"
#include "perf_compat/samples/period.h"
#include "perf_compat/samples/sample_filter.h"
#include "perf_compat/samples/thread_stack.h"
#include "perf_compat/samples/trace_events.h"
#include "query/counts/blocks.h"
#include "query/filter.h"

namespace branchline::perf_compat::samples {

struct SampleSettings {
  const input::TraceSource& source;
  const Itrace& itrace;
  const TraceEvents& events;
  const query::Filter& filter;
  Warnings& warnings;
  std::function<int(const symbols::Image&, uint64_t time)> errors_for_missing;
  bool keeps_calls = false;
  // In place of those by perf's rules.
  bool true_chains = false;
  bool true_depths = false;
  bool keeps_perfs_calls = false;

  bool uses_threads() const { return keeps_calls || itrace.branch_stack_size != 0; }
  bool may_put_off_frequency() const {
    return itrace.power && (itrace.skip != 0 || !filter.times.empty());
  }
  Period period() const;
};

struct StreamState {
  struct Totals {
    uint64_t instructions = 0;
    uint64_t cycles = 0;
  };

  Period period;
  Totals totals;
  uint64_t sampled_instructions = 0;
  enum class Cycles : uint8_t { kStale, kFresh, kLasting } cycles = Cycles::kStale;
  Totals at_last_branch;  // that had cycles
  Totals at_last_instruction;
  std::optional<uint64_t> skipped_frequency;
  std::optional<uint64_t> shown_frequency;  // only if it may be put off
  uint64_t frequency_offered_at = 0;        // as a total of instructions
};

struct SharedState {
  uint64_t events = 0;                               // counted only for the skip option
  std::map<const symbols::Image*, int> errors_left;  // to report for each missing file
};

// An error in the trace of the thread and CPU of `where`, as perf records it.
perfdata::AuxtraceError trace_error(trace::ErrorCode code, const perfdata::Sample& where,
                                    uint64_t ip, uint64_t time);

class Synthesizer {
 public:
  // With no filter it only skims.
  Synthesizer(const SampleSettings& settings, SharedState& shared, SampleFilter* sample_filter);

  // `stack` is null if the thread is unknown, or if the settings use no threads.
  void take(const engine::Run& run, StreamState& stream, ThreadStack* stack,
            std::span<const query::calls::StackEdit> edits);
  // In place of the kRepeat steps, which take() passes over. They have one context.
  void take_counts(std::span<const query::counts::BlockCount> counts);

 private:
  void enter(const trace::Context& context);
  void edit_stack(const trace::Step* before);
  bool in_time(const trace::Step& step);
  bool is_skipped();
  const trace::Step* skip_interval(const trace::Step* first, const trace::Step* end);
  void remember_last_branches(std::span<const trace::Step> steps);
  bool has_branch_runs() const;
  const trace::Step* take_branch_run(const trace::Step* first, const trace::Step* end);
  void take_instructions(const trace::Step& step);
  std::span<const trace::Step> unfold(const trace::Step& trail, size_t last_branches = SIZE_MAX);
  void take_trail(const trace::Step& trail);
  void take_known_ip(const trace::Step& step);
  bool enters_branch_stack(const trace::Step& step) const;
  void flush_branch_stack(const trace::Step& end);
  void take_branch(const trace::Step& step);
  void take_event(const trace::Step& step, const trace::Event& event);
  void take_traced_sample(const trace::Step& step, const trace::Event& end);
  void take_operation(const trace::Step& step, const trace::Operation& operation);
  void take_error(const trace::Step& step, const trace::Event& event);
  void take_frequency(const trace::Step& step, const trace::Event& event);
  void offer_frequency(const trace::Step& step, uint64_t from, uint64_t to);
  void report_frequency(trace::Step step, uint64_t from, uint64_t to);

  void sample_instruction(const trace::Step& step, unsigned index);
  void sample_range(const trace::Step& step);
  void sample_event(const trace::Step& step, const trace::Event& event);
  void describe(const perfdata::Event& event, const trace::Step& step, uint64_t ip, uint64_t addr);
  void add_stacks();
  void add_cycles(StreamState::Totals& at_last);
  uint64_t nanoseconds(uint64_t ticks);

  const SampleSettings& settings_;
  SharedState& shared_;
  SampleFilter* sample_filter_;
  isa::BranchFlags branch_filter_;
  bool skips_intervals_;  // nothing happens between two instruction samples, but for last branches
  StreamState* stream_ = nullptr;
  ThreadStack* stack_ = nullptr;
  std::span<const query::calls::StackEdit> edits_;  // that are still to come
  const trace::Context* context_ = nullptr;
  const trace::Batch* batch_ = nullptr;
  std::vector<trace::Step> unfolded_;
  std::vector<trace::Step> latest_branches_;  // the last one first
  Sample sample_;
  std::vector<uint64_t> callchain_;
  uint64_t converted_ticks_ = 0;
  uint64_t converted_time_;
};

}  // namespace branchline::perf_compat::samples
