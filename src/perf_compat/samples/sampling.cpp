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
    if (!sampling_.in_order_ && sampling_.settings_ != nullptr) {
      sampling_.skim(window, edits_, before_);
    }
  }

  void process(const engine::Window& window, unsigned worker) override {
    SampleFilter& sample_filter = sampling_.begin(*consumer_, worker);

    State& state = sampling_.in_order_ ? sampling_.state_ : before_;
    std::optional<Synthesizer> synthesizer;
    if (sampling_.settings_ != nullptr)
      synthesizer.emplace(*sampling_.settings_, state.shared, &sample_filter);
    for (const auto& item : window.items) {
      if (const auto* run = std::get_if<engine::Run>(&item)) {
        sampling_.take(*synthesizer, *run, state, edits_.of_item(&item - window.items.data()));
      } else {
        sampling_.recorded_.take(std::get<engine::PlacedRecord>(item), sample_filter);
      }
    }
    if (!sampling_.block_counts_) return;
    sampling_.block_counts_->add(window, [&](auto counts) { synthesizer->take_counts(counts); });
  }

  void finish() override { consumer_->finish(); }

 private:
  Sampling& sampling_;
  std::unique_ptr<Consumer> consumer_;
  State before_;  // of the streams and threads in the window
  query::calls::StackEdits edits_;
};

Sampling::Sampling(const SampleSettings* settings, query::calls::StackEditor* editor,
                   RecordedSamples& recorded, const engine::Plan& plan,
                   std::function<SampleFilter()> make_sample_filter)
    : settings_(settings),
      editor_(editor),
      recorded_(recorded),
      in_order_(plan.in_order),
      steps_carry_state_(settings != nullptr &&
                         (plan.request.depth == trace::Depth::kInstructions ||
                          settings->uses_threads() || settings->itrace.skip != 0 ||
                          settings->may_put_off_frequency())),
      make_sample_filter_(std::move(make_sample_filter)),
      sample_filters_(plan.jobs) {
  if (plan.request.depth == trace::Depth::kCounts)
    block_counts_.emplace(plan.request.merges_threads);
  if (settings == nullptr || !settings->itrace.adds_stacks()) return;
  recorded.find_stacks_with(
      [this](const history::Thread& thread) -> const ThreadStack& {
        return state_.stacks[query::calls::key_of(trace::Context{thread})];
      },
      settings->true_chains);
}

SampleFilter& Sampling::begin(Consumer& consumer, unsigned worker) {
  std::optional<SampleFilter>& sample_filter = sample_filters_[worker];
  if (!sample_filter) sample_filter.emplace(make_sample_filter_());
  sample_filter->open(consumer);
  consumer.begin(worker);
  return *sample_filter;
}

// A period in time depends on estimates of the time before the cut, so it starts afresh.
void Sampling::start_at(const engine::Cut& cut,
                        std::span<const query::calls::StreamProgress> progress) {
  for (size_t index = 0; index < progress.size(); ++index) {
    const uint64_t instructions = progress[index].instructions;
    StreamState stream{.period = settings_->period(), .totals = {instructions}};
    const uint64_t since_sample = stream.period.in_time() ? 0 : instructions % stream.period.due();
    if (since_sample != 0) stream.period.advance(since_sample);
    if (stream.period.in_time()) stream.period.set_clock(cut.heads[index].time);
    if (settings_->itrace.adds_up) stream.sampled_instructions = instructions - since_sample;
    if (settings_->may_put_off_frequency() &&
        settings_->events.of(trace::Event::Kind::kFrequency) != nullptr) {
      stream.skipped_frequency = progress[index].frequency;
    }
    state_.streams.emplace(index, stream);
  }
}

std::unique_ptr<engine::WindowJob> Sampling::make_job(std::unique_ptr<Consumer> consumer) {
  return std::make_unique<Job>(*this, std::move(consumer));
}

std::optional<Sampling::ThreadKey> Sampling::key_of(const engine::Run& run) const {
  // Each stream flushes its own. Call stacks have to stay with their threads, though.
  if (settings_->itrace.flushes_branch_stacks && !settings_->keeps_calls)
    return ThreadKey(run.stream, -1);
  if (!settings_->uses_threads() || run.context->thread.tid == -1) return std::nullopt;
  return query::calls::key_of(*run.context);
}

void Sampling::take(Synthesizer& synthesizer, const engine::Run& run, State& state,
                    std::span<const query::calls::StackEdit> edits) const {
  auto stream = state.streams.find(run.stream);
  if (stream == state.streams.end()) {
    stream = state.streams.emplace(run.stream, StreamState{settings_->period()}).first;
  }
  const auto key = key_of(run);
  synthesizer.take(run, stream->second, key ? &state.stacks[*key] : nullptr, edits);

  if (!settings_->itrace.flushes_branch_stacks) return;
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

void Sampling::hand_over_counts(const Needs& needs, TaskPool& pool) {
  if (!block_counts_) return;
  std::vector<std::pair<size_t, std::unique_ptr<Consumer>>> parts;
  for (size_t part = 0; part < query::counts::BlockCounts::kParts; ++part) {
    if (block_counts_->has_counts(part)) parts.emplace_back(part, needs.make_consumer());
  }
  pool.for_each(parts.size(), [&](size_t index, unsigned worker) {
    const auto& [part, consumer] = parts[index];
    Synthesizer synthesizer(*settings_, state_.shared, &begin(*consumer, worker));
    block_counts_->empty_into(part, [&](auto counts) { synthesizer.take_counts(counts); });
  });
  for (const auto& [part, consumer] : parts) consumer->finish();
}

void Sampling::finish(const Needs& needs) {
  if (state_.open_ends.empty()) return;
  const std::unique_ptr<Consumer> consumer = needs.make_consumer();
  Synthesizer synthesizer(*settings_, state_.shared, &begin(*consumer, 0));
  for (const auto& [stream, end] : std::exchange(state_.open_ends, {})) {
    const trace::Step step{.from = end.address, .time = end.time, .flags = isa::branch::kTraceEnd};
    take(synthesizer, {stream, nullptr, &end.context, {&step, 1}}, state_, {});
  }
  consumer->finish();
}

void Sampling::skim(const engine::Window& window, const query::calls::StackEdits& edits,
                    State& before) {
  before = {state_.shared};
  Synthesizer synthesizer(*settings_, state_.shared, nullptr);
  for (const auto& item : window.items) {
    const auto* run = std::get_if<engine::Run>(&item);
    if (run == nullptr || !(steps_carry_state_ || run->batch->has_errors)) continue;
    const auto& stream =
        state_.streams.try_emplace(run->stream, StreamState{settings_->period()}).first->second;
    before.streams.try_emplace(run->stream, stream);
    if (const auto key = key_of(*run)) before.stacks.try_emplace(*key, state_.stacks[*key]);
    take(synthesizer, *run, state_, edits.of_item(&item - window.items.data()));
  }
}

}  // namespace branchline::perf_compat::samples
