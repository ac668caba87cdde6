#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "perf_compat/samples/consumer.h"
#include "perf_compat/samples/itrace.h"
#include "perf_compat/samples/opened_files.h"
#include "perf_compat/samples/trace_events.h"
#include "query/session.h"

namespace branchline::perf_compat::samples {

struct SampleOptions : query::SessionOptions {
  Itrace itrace;
};

// An input as perf sees it: a sequence of samples, whether they were recorded or come from trace.
class SampleSession : public query::Session {
 public:
  SampleSession(const SampleOptions& options, Warnings& warnings);

  const Itrace& itrace() const { return itrace_; }
  // By Event::index: the recorded ones, then those made from trace.
  const std::vector<const perfdata::Event*>& events() const { return events_; }

  const TraceEvents* trace_events() const { return trace_events_ ? &*trace_events_ : nullptr; }

  // What later runs make of the trace. How its times are read stays as it was at the start.
  void set_itrace(const Itrace& wanted);
  engine::Statistics run(const Needs& needs);

 private:
  SampleSession(const SampleOptions& options, Warnings& warnings,
                std::unique_ptr<OpenedFiles> opened);

  std::unique_ptr<OpenedFiles> opened_files_;  // it is filled while the base is made
  Itrace itrace_;
  std::optional<TraceEvents> trace_events_;
  std::vector<perfdata::Event> with_added_stacks_;  // in place of the recording's events
  std::vector<const perfdata::Event*> events_;
};

}  // namespace branchline::perf_compat::samples
