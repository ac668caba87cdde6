#include "perf_compat/samples/recorded_samples.h"

#include <algorithm>
#include <utility>

#include "input/survey.h"
#include "perf_compat/samples/synthesizer.h"

namespace branchline::perf_compat::samples {
namespace {

using perfdata::RecordType;

// A record may be written by one thread about another.
trace::ThreadId subject_of(const perfdata::Record& record, const perfdata::Sample& sample) {
  const auto of = [](const auto& fields) { return trace::ThreadId{fields.pid, fields.tid}; };
  switch (record.type) {
    case RecordType::kComm: return of(perfdata::read_comm(record));
    case RecordType::kFork:
    case RecordType::kExit: return of(perfdata::read_task(record));
    case RecordType::kMmap:
    case RecordType::kMmap2: return of(perfdata::read_mmap(record));
    case RecordType::kNamespaces: return of(perfdata::read_namespaces(record));
    default: return of(sample);
  }
}

}  // namespace

engine::RecordFilter RecordedSamples::record_filter() const {
  if (!source_.has_reports() && !source_.is_growing() && !needs_.wants_record) return {};
  return [this](const perfdata::Record& record) {
    return record.type == RecordType::kSample || record.type == RecordType::kAuxtraceError ||
           input::reports_lost_trace(record) ||
           (needs_.wants_record && needs_.wants_record(record));
  };
}

bool RecordedSamples::needs_order() const {
  if (itrace_.adds_stacks()) return true;
  const perfdata::Recording* recording = source_.recording();
  return recording != nullptr &&
         std::any_of(recording->events().begin(), recording->events().end(),
                     [](const perfdata::Event& event) { return event.has(PERF_SAMPLE_READ); });
}

void RecordedSamples::take(const engine::PlacedRecord& placed, SampleFilter& sample_filter) {
  const perfdata::Record& record = placed.record;
  Sample sample;
  static_cast<perfdata::Sample&>(sample) = source_.recording()->sample(record);
  const trace::ThreadId subject = subject_of(record, sample);
  const history::Thread thread = source_.history().thread(subject.pid, subject.tid, placed.moment);
  sample.thread = &thread;

  if (needs_.wants_record && needs_.wants_record(record))
    sample_filter.consumer().record(record, sample);
  if (record.type == RecordType::kSample) {
    take_sample(sample, sample_filter);
  } else if (record.type == RecordType::kAuxtraceError) {
    sample_filter.consumer().error(perfdata::read_auxtrace_error(record));
  } else if (source_.trace() != nullptr && itrace_.errors && itrace_.lost_data_errors &&
             input::reports_lost_trace(record)) {
    sample_filter.consumer().error(
        trace_error(source_.trace()->lost_data_code, sample, 0, sample.time));
  }
}

void RecordedSamples::add_stacks(Sample& sample) {
  const ThreadStack& stack = stack_of_(*sample.thread);
  const uint64_t kernel_start = source_.trace()->kernel_start;
  if (itrace_.adds_callchains && !sample.event->has(PERF_SAMPLE_CALLCHAIN)) {
    stack.fill_callchain(has_true_chains_, sample.ip, itrace_.callchain_size, kernel_start,
                         callchain_,
                         stack.frames_of_interrupt(has_true_chains_, sample.ip, kernel_start));
    sample.callchain = callchain_;
  }
  if (itrace_.adds_branch_stacks && !sample.event->has(PERF_SAMPLE_BRANCH_STACK)) {
    const auto branches = stack.branches_before_interrupt(sample.ip, kernel_start);
    sample.branches = branches.first(std::min<size_t>(branches.size(), itrace_.branch_stack_size));
  }
}

void RecordedSamples::take_sample(Sample& sample, SampleFilter& sample_filter) {
  if (stack_of_) add_stacks(sample);
  sample_filter.set_thread(*sample.thread);
  const bool counts =
      sample.event->has(PERF_SAMPLE_READ) && (sample.event->attr.read_format & PERF_FORMAT_ID) != 0;
  if (counts) {
    take_counters(sample, sample_filter);
  } else if (filter_.keeps_time(sample.time) && filter_.keeps_cpu(sample.cpu)) {
    sample_filter.pass(sample);
  }
}

// Each counter that has moved becomes a sample of its own event.
void RecordedSamples::take_counters(Sample& sample, SampleFilter& sample_filter) {
  const uint64_t format = sample.event->attr.read_format;
  for (const auto& counter : perfdata::read_counters(sample.read, format).values) {
    sample.id = counter.id;
    sample.event = source_.recording()->event_with_id(sample.id);
    sample.period = counter.count - std::exchange(counters_[sample.id], counter.count);
    if (sample.event != nullptr && sample.period != 0 && filter_.keeps_time(sample.time) &&
        filter_.keeps_cpu(sample.cpu)) {
      sample_filter.pass(sample);
    }
  }
}

}  // namespace branchline::perf_compat::samples
