#include "analysis/suitability.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace branchline::analysis {
namespace {

// The first event whose samples lack a field, or null.
const perfdata::Event* event_without(uint64_t field, const engine::Source& source) {
  if (source.recording() == nullptr || !source.has_reports()) return nullptr;
  for (const perfdata::Event& event : source.recording()->events()) {
    const bool is_dummy =
        event.attr.type == PERF_TYPE_SOFTWARE && event.attr.config == PERF_COUNT_SW_DUMMY;
    const bool is_trace =
        source.trace() != nullptr && source.trace()->event.attr.type == event.attr.type;
    if (!is_dummy && !is_trace && !event.has(field)) return &event;
  }
  return nullptr;
}

void fit_to_content(Itrace& itrace, engine::TraceSource::Content content, Warnings& warnings) {
  switch (content) {
    using enum engine::TraceSource::Content;
    case kFlow: return;
    case kBranches:
      if (itrace.skip != 0) ++itrace.skip;  // as perf does with this kind of trace
      if (!std::exchange(itrace.instructions, false)) return;
      itrace.branches = itrace.branches || itrace.is_default;
      if (!itrace.is_default) warnings.add("this trace has only branches, so 'i' gives nothing");
      return;
    case kOperations:
      if (itrace.is_default) {
        itrace = {};
        itrace.add("bfmtaMe-l");
      } else if (itrace.instructions && itrace.unit != Itrace::Unit::kInstructions) {
        itrace.instructions = false;
        warnings.add("this trace is sampled, so the period of 'i' must be in instructions: i1i");
      }
      if (itrace.callchain_size != 0 || itrace.branch_stack_size != 0) {
        warnings.add("this trace is sampled, so 'g' and 'l' give nothing");
      }
      itrace.callchain_size = itrace.branch_stack_size = 0;
      return;
  }
}

}  // namespace

void check_filters(const Filter& filter, bool by_time, const engine::Source& source) {
  const auto require = [&](uint64_t field, std::string_view option, std::string_view lack) {
    if (const perfdata::Event* event = event_without(field, source)) {
      throw UsageError("{}: samples of '{}' have no {}", option, printable(event->name), lack);
    }
  };
  const engine::TraceSource* trace = source.trace();
  if (by_time) {
    if (trace != nullptr && (trace->timeless || !trace->scale.relates_clocks())) {
      throw UsageError("--time: the trace has no times, or --itrace=Z ignores them");
    }
    require(PERF_SAMPLE_TIME, "--time", "times; record with -T");
  }
  if (!filter.cpus.empty()) {
    const auto lacks_cpu = [](const trace::Stream& stream) { return stream.cpu < 0; };
    if (trace != nullptr && (std::ranges::any_of(trace->streams, lacks_cpu) ||
                             (trace->streams.empty() && !trace->per_cpu))) {
      throw UsageError("--cpu: the trace has no CPUs; record without --per-thread, or with -C");
    }
    require(PERF_SAMPLE_CPU, "--cpu", "CPU; record with --sample-cpu");
  }
  if (!filter.pids.empty() || !filter.tids.empty() || !filter.comms.empty()) {
    require(PERF_SAMPLE_TID, "--pid, --tid or --comms", "thread");
  }
}

void fit_to_trace(Itrace& itrace, const engine::Source& source, Warnings& warnings) {
  if (itrace.quickness != 0 && source.trace_type() != perfdata::AuxtraceType::kIntelPt) {
    warnings.add("'q' is for Intel PT, so this trace is decoded in full");
  }
  fit_to_content(itrace, source.trace()->content, warnings);
}

}  // namespace branchline::analysis
