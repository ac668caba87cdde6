// The steps that are neither instructions nor branches.

#include <utility>

#include "perf_compat/samples/synthesizer.h"
#include "symbols/image.h"

namespace branchline::perf_compat::samples {

using trace::Step;
using EventKind = trace::Event::Kind;
namespace branch = isa::branch;

void Synthesizer::take_event(const Step& step, const trace::Event& event) {
  if (event.kind == EventKind::kError) return take_error(step, event);
  if (event.kind == EventKind::kSample) return take_traced_sample(step, event);
  if (settings_.events.of(event.kind) == nullptr) return;
  if (event.kind == EventKind::kFrequency) {
    take_frequency(step, event);
  } else if (in_time(step) && !is_skipped()) {
    sample_event(step, event);
  }
}

void Synthesizer::take_frequency(const Step& step, const trace::Event& event) {
  if (!settings_.may_put_off_frequency()) {
    if (in_time(step)) sample_event(step, event);
  } else if (stream_->shown_frequency == event.payload) {
    stream_->skipped_frequency.reset();
  } else {
    stream_->skipped_frequency = event.payload;
    report_frequency(step, step.from, event.to);
  }
}

// An instruction gives one chance, which comes before the first of its samples.
void Synthesizer::offer_frequency(const Step& step, uint64_t from, uint64_t to) {
  if (stream_->frequency_offered_at != stream_->totals.instructions)
    report_frequency(step, from, to);
}

// A frequency is never skipped for good, since it holds for what follows: it is put off until the
// first taken branch, instruction sample or event that is not skipped.
void Synthesizer::report_frequency(Step step, uint64_t from, uint64_t to) {
  constexpr uint64_t kSamplesOfOneStep = 4;
  stream_->frequency_offered_at = stream_->totals.instructions;
  if (!in_time(step) || shared_.events + kSamplesOfOneStep < settings_.itrace.skip) return;
  if (std::exchange(step.from, from) != from) step.flags &= branch::kInTransaction;
  sample_event(step,
               {.kind = EventKind::kFrequency, .payload = *stream_->skipped_frequency, .to = to});
  stream_->shown_frequency = std::exchange(stream_->skipped_frequency, std::nullopt);
}

void Synthesizer::sample_event(const Step& step, const trace::Event& event) {
  if (sample_filter_ == nullptr) return;
  describe(*settings_.events.of(event.kind), step, step.from, event.to);
  sample_.period = 1;
  sample_.cycles = 0;
  // perf has no such flag for a PSB.
  const bool flagged = event.exact && event.kind != trace::Event::Kind::kSyncPoint;
  SynthesizedPayload payload{flagged ? 1U : 0U, event.payload};
  if (event.kind == EventKind::kFrequency) {
    payload = {static_cast<uint32_t>(event.payload | settings_.source.nominal_ratio << 16),
               event.payload * settings_.source.bus_kilohertz};
  }
  if (event.kind != EventKind::kTransaction) {
    // Address 0 marks the start of trace in a branch, but here it only means "unknown".
    if (step.from == 0 || event.kind == EventKind::kSyncPoint) sample_.flags = 0;
    sample_.raw = {reinterpret_cast<const uint8_t*>(&payload),
                   event.kind == EventKind::kStopped ? sizeof payload.flags : sizeof payload};
  }
  add_stacks();
  sample_filter_->pass(sample_);
  sample_.raw = {};
}

void Synthesizer::take_traced_sample(const Step& step, const trace::Event& end) {
  const AuxOutputEvents& events = settings_.events.aux_output();
  if (events.empty() || !in_time(step)) return;
  TracedSample traced({&end - end.payload, &end});
  sample_.time = nanoseconds(step.time);
  for (const perfdata::Event* event :
       events.on_counters(traced.find(trace::SampleField::kCounters).value_or(0), sample_)) {
    if (is_skipped() || sample_filter_ == nullptr) continue;
    describe(*event, step, traced.find(trace::SampleField::kAddress).value_or(step.from), 0);
    add_stacks();
    Sample sample = sample_;
    sample.period = event->attr.freq ? 0 : event->attr.sample_period;
    sample.flags = 0;
    sample.cycles = 0;
    traced.fill(sample, settings_.source.scale, events.cpuid());
    sample_filter_->pass(sample);
  }
}

void Synthesizer::take_error(const Step& step, const trace::Event& event) {
  if (const symbols::Image* missing = event.unreadable) {
    const auto [entry, is_new] = shared_.errors_left.try_emplace(missing);
    if (is_new) {
      entry->second = settings_.errors_for_missing(*missing, nanoseconds(step.time));
      if (!missing->problem().empty()) settings_.warnings.add(missing->problem());
    }
    if (entry->second == 0) return;
    --entry->second;
  }
  const Itrace& itrace = settings_.itrace;
  if (sample_filter_ == nullptr || !itrace.errors) return;
  if (event.error == trace::ErrorCode::kOverflow && !itrace.overflow_errors) return;
  sample_filter_->consumer().error(
      trace_error(event.error, sample_, step.from, nanoseconds(event.payload)));
}

// An operation is a sample of each event that it fits.
void Synthesizer::take_operation(const Step& step, const trace::Operation& operation) {
  using Trait = trace::Operation::Trait;
  const auto sample = [&](const perfdata::Event* event, uint64_t period, bool is_branch) {
    if (event == nullptr || !in_time(step) || is_skipped() || sample_filter_ == nullptr) return;
    describe(*event, step, step.from, is_branch ? operation.target : operation.data_address);
    if (step.from == 0) sample_.mode = perfdata::CpuMode::kUser;
    sample_.period = period;
    sample_.weight = operation.latency;
    sample_.phys_addr = is_branch ? 0 : operation.physical_address;
    sample_.data_src = is_branch ? 0 : operation.data_source;
    sample_filter_->pass(sample_);
  };
  for (unsigned left = operation.traits; left != 0; left &= left - 1) {
    const auto trait = static_cast<Trait>(std::countr_zero(left));
    sample(settings_.events.of(trait), 1, trait == Trait::kMispredicted);
  }
  if (stream_->period.due() == 1)
    sample(settings_.events.instructions(), settings_.itrace.period, false);
  stream_->period.advance(1);
}

perfdata::AuxtraceError trace_error(trace::ErrorCode code, const perfdata::Sample& where,
                                    uint64_t ip, uint64_t time) {
  constexpr uint32_t kInstructionTrace = 1;
  return {.type = kInstructionTrace,
          .code = static_cast<uint32_t>(code),
          .cpu = where.cpu,
          .pid = where.pid,
          .tid = where.tid,
          .ip = ip,
          .time = time,
          .message = trace::error_text(code)};
}

}  // namespace branchline::perf_compat::samples
