#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/recorded_samples.h"
#include "analysis/synthesizer.h"
#include "engine/pipeline.h"

namespace branchline::analysis {

// Spreads the making of samples over the workers, and carries the state from window to window.
class Sampling {
 public:
  // `recipe` is null if there is no trace.
  Sampling(const Recipe* recipe, RecordedSamples& recorded, const engine::Plan& plan,
           std::function<Gate()> make_gate);

  std::unique_ptr<engine::WindowJob> make_job(std::unique_ptr<Consumer> consumer);

 private:
  class Job;
  using ThreadKey = std::pair<uint64_t, int32_t>;

  struct State {
    SharedState shared;
    std::map<size_t, StreamState> streams;
    std::map<ThreadKey, ThreadStack> stacks;
  };

  std::optional<ThreadKey> key_of(const engine::Run& run) const;
  void take(Synthesizer& synthesizer, const engine::Run& run, State& state) const;
  void skim(const engine::Window& window, State& before);

  const Recipe* recipe_;
  RecordedSamples& recorded_;
  bool in_order_;
  bool steps_carry_state_;
  std::function<Gate()> make_gate_;
  std::vector<std::optional<Gate>> gates_;  // by worker
  State state_;
};

}  // namespace branchline::analysis
