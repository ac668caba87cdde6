#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/pipeline.h"
#include "perf_compat/samples/recorded_samples.h"
#include "perf_compat/samples/synthesizer.h"
#include "query/calls/thread_key.h"

namespace branchline::query::calls {
class StackEditor;
struct StreamProgress;
}  // namespace branchline::query::calls

namespace branchline::perf_compat::samples {

// Spreads the making of samples over the workers, and carries the state from window to window.
class Sampling {
 public:
  // `settings` is null if there is no trace, and `editor` unless it has true stacks.
  Sampling(const SampleSettings* settings, query::calls::StackEditor* editor,
           RecordedSamples& recorded, const engine::Plan& plan,
           std::function<SampleFilter()> make_sample_filter);

  // For a run that goes on from a cut, before which no sample is kept.
  void start_at(const engine::Cut& cut, std::span<const query::calls::StreamProgress> progress);
  std::unique_ptr<engine::WindowJob> make_job(std::unique_ptr<Consumer> consumer);
  // The samples of the blocks that were counted so far. Call it while no job runs.
  void hand_over_counts(const Needs& needs, TaskPool& pool);
  // The samples that only the end of the input brings about. Call it once the jobs have run.
  void finish(const Needs& needs);

 private:
  class Job;
  using ThreadKey = query::calls::ThreadKey;

  // The last instruction so far of a stream whose trace has not ended.
  struct OpenEnd {
    trace::Context context;
    uint64_t address;
    uint64_t time;
  };

  struct State {
    SharedState shared;
    std::map<size_t, StreamState> streams;
    std::map<ThreadKey, ThreadStack> stacks;
    std::map<size_t, OpenEnd> open_ends;  // kept only if branch stacks are flushed
  };

  SampleFilter& begin(Consumer& consumer, unsigned worker);
  std::optional<ThreadKey> key_of(const engine::Run& run) const;
  void take(Synthesizer& synthesizer, const engine::Run& run, State& state,
            std::span<const query::calls::StackEdit> edits) const;
  void skim(const engine::Window& window, const query::calls::StackEdits& edits, State& before);

  const SampleSettings* settings_;
  query::calls::StackEditor* editor_;
  RecordedSamples& recorded_;
  bool in_order_;
  bool steps_carry_state_;
  std::function<SampleFilter()> make_sample_filter_;
  std::vector<std::optional<SampleFilter>> sample_filters_;  // by worker
  State state_;
  std::optional<query::counts::BlockCounts> block_counts_;
};

}  // namespace branchline::perf_compat::samples
