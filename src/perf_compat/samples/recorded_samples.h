#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "engine/merger.h"
#include "input/source.h"
#include "perf_compat/samples/itrace.h"
#include "perf_compat/samples/sample_filter.h"
#include "perf_compat/samples/thread_stack.h"

namespace branchline::perf_compat::samples {

// Hands a recording's own samples and records to a consumer.
class RecordedSamples {
 public:
  RecordedSamples(const input::Source& source, const Itrace& itrace, const query::Filter& filter,
                  const Needs& needs)
      : source_(source), itrace_(itrace), filter_(filter), needs_(needs) {}

  // Empty if no record matters.
  engine::RecordFilter record_filter() const;
  // Samples that carry counter values or get stacks depend on what came before, so they must be
  // taken in order.
  bool needs_order() const;

  // For Itrace::adds_stacks(): a thread's stack as of the sample that is being taken, and whether
  // that has the true frames.
  void find_stacks_with(std::function<const ThreadStack&(const history::Thread&)> stack_of,
                        bool truly) {
    stack_of_ = std::move(stack_of);
    has_true_chains_ = truly;
  }

  void take(const engine::PlacedRecord& placed, SampleFilter& sample_filter);

 private:
  void add_stacks(Sample& sample);
  void take_sample(Sample& sample, SampleFilter& sample_filter);
  void take_counters(Sample& sample, SampleFilter& sample_filter);

  const input::Source& source_;
  const Itrace& itrace_;
  const query::Filter& filter_;
  const Needs& needs_;
  std::map<uint64_t, uint64_t> counters_;  // the last value of each id
  std::function<const ThreadStack&(const history::Thread&)> stack_of_;
  bool has_true_chains_ = false;
  std::vector<uint64_t> callchain_;
};

}  // namespace branchline::perf_compat::samples
