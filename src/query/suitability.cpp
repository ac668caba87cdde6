#include "query/suitability.h"

#include <algorithm>

#include "base/error.h"
#include "base/input_file.h"
#include "base/text.h"

namespace branchline::query {
namespace {

// The first event whose samples lack a field, or null.
const perfdata::Event* event_without(uint64_t field, const input::Source& source) {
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

}  // namespace

void require_lasting_files(const files::ImageOptions& images) {
  if (!is_pipe(images.kallsyms)) return;
  throw UsageError("--kallsyms: {} is a pipe, which can be read only once; save it in a file",
                   images.kallsyms);
}

void check_files(std::span<const std::string> dsos, const history::History& history) {
  for (const std::string& name : dsos) {
    bool is_mapped = false;
    for (uint32_t index = 0; index < history.file_count() && !is_mapped; ++index) {
      const history::File& file = history.file(index);
      is_mapped = printable(file.short_name) == name || printable(file.long_name) == name;
    }
    if (!is_mapped) {
      throw Error("no file '{}' was mapped; give its name alone, or its path as it was recorded",
                  name);
    }
  }
}

void check_filters(const Filter& filter, bool by_time, const input::Source& source) {
  const auto require = [&](uint64_t field, std::string_view option, std::string_view lack) {
    if (const perfdata::Event* event = event_without(field, source)) {
      throw UsageError("{}: samples of '{}' have no {}", option, printable(event->name), lack);
    }
  };
  const input::TraceSource* trace = source.trace();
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

}  // namespace branchline::query
