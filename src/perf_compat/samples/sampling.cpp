#include "perf_compat/samples/sampling.h"

#include <utility>

#include "query/calls/stack_editor.h"

namespace branchline::perf_compat::samples {

class Sampling::Job final : public engine::WindowJob {
 public:
  Job(Sampling& sampling, std::unique_ptr<Consumer> consumer)
      : sampling_(sampling), consumer_(std::move(consumer)) {}

  void prepare(const engine::Window& window) override {
    if (sampling_.editor_ != nullptr) sampling_.editor_->take(window, edits_);
    if (!sampling_.in_order_ && sampling_.recipe_ != nullptr) {
      sampling_.skim(window, edits_, before_);
    }
  }

  void process(const engine::Window& window, unsigned worker) override {
    std::optional<Gate>& gate = sampling_.gates_[worker];
    if (!gate) gate.emplace(sampling_.make_gate_());
    gate->open(*consumer_);
    consumer_->begin(worker);

    State& state = sampling_.in_order_ ? sampling_.state_ : before_;
    std::optional<Synthesizer> synthesizer;
    if (sampling_.recipe_ != nullptr) synthesizer.emplace(*sampling_.recipe_, state.shared, &*gate);
    for (const auto& item : window.items) {
      if (const auto* run = std::get_if<engine::Run>(&item)) {
        sampling_.take(*synthesizer, *run, state, edits_.of_item(&item - window.items.data()));
      } else {
        sampling_.recorded_.take(std::get<engine::PlacedRecord>(item), *gate);
      }
    }
  }

  void finish() override { consumer_->finish(); }

 private:
  Sampling& sampling_;
  std::unique_ptr<Consumer> consumer_;
  State before_;  // of the streams and threads in the window
  query::calls::StackEdits edits_;
};

Sampling::Sampling(const Recipe* recipe, query::calls::StackEditor* editor,
                   RecordedSamples& recorded, const engine::Plan& plan,
                   std::function<Gate()> make_gate)
    : recipe_(recipe),
      editor_(editor),
      recorded_(recorded),
      in_order_(plan.in_order),
      steps_carry_state_(recipe != nullptr && (plan.request.depth == trace::Depth::kInstructions ||
                                               recipe->uses_threads() || recipe->itrace.skip != 0 ||
                                               recipe->may_put_off_frequency())),
      make_gate_(std::move(make_gate)),
      gates_(plan.jobs) {}

std::unique_ptr<engine::WindowJob> Sampling::make_job(std::unique_ptr<Consumer> consumer) {
  return std::make_unique<Job>(*this, std::move(consumer));
}

std::optional<Sampling::ThreadKey> Sampling::key_of(const engine::Run& run) const {
  // Each stream flushes its own. Call stacks have to stay with their threads, though.
  if (recipe_->itrace.flushes_branch_stacks && !recipe_->keeps_calls)
    return ThreadKey(run.stream, -1);
  if (!recipe_->uses_threads() || run.context->thread.tid == -1) return std::nullopt;
  return query::calls::key_of(*run.context);
}

void Sampling::take(Synthesizer& synthesizer, const engine::Run& run, State& state,
                    std::span<const query::calls::StackEdit> edits) const {
  auto stream = state.streams.find(run.stream);
  if (stream == state.streams.end()) {
    stream = state.streams.emplace(run.stream, StreamState{recipe_->period()}).first;
  }
  const auto key = key_of(run);
  synthesizer.take(run, stream->second, key ? &state.stacks[*key] : nullptr, edits);

  if (!recipe_->itrace.flushes_branch_stacks) return;
  for (auto step = run.steps.rbegin(); step != run.steps.rend(); ++step) {
    if ((step->flags & isa::branch::kTraceEnd) != 0) {
      state.open_ends.erase(run.stream);
      return;
    }
    if (step->count != 0) {
      state.open_ends[run.stream] = {*run.context, step->from, step->time};
      return;
    }
  }
}

void Sampling::finish(const Needs& needs) {
  if (state_.open_ends.empty()) return;
  const std::unique_ptr<Consumer> consumer = needs.make_consumer();
  Gate gate = make_gate_();
  gate.open(*consumer);
  consumer->begin(0);
  Synthesizer synthesizer(*recipe_, state_.shared, &gate);
  for (const auto& [stream, end] : std::exchange(state_.open_ends, {})) {
    const trace::Step step{.from = end.address, .time = end.time, .flags = isa::branch::kTraceEnd};
    take(synthesizer, {stream, nullptr, &end.context, {&step, 1}}, state_, {});
  }
  consumer->finish();
}

void Sampling::skim(const engine::Window& window, const query::calls::StackEdits& edits,
                    State& before) {
  before = {state_.shared};
  Synthesizer synthesizer(*recipe_, state_.shared, nullptr);
  for (const auto& item : window.items) {
    const auto* run = std::get_if<engine::Run>(&item);
    if (run == nullptr || !(steps_carry_state_ || run->batch->has_errors)) continue;
    const auto& stream =
        state_.streams.try_emplace(run->stream, StreamState{recipe_->period()}).first->second;
    before.streams.try_emplace(run->stream, stream);
    if (const auto key = key_of(*run)) before.stacks.try_emplace(*key, state_.stacks[*key]);
    take(synthesizer, *run, state_, edits.of_item(&item - window.items.data()));
  }
}

}  // namespace branchline::perf_compat::samples
