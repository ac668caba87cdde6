#pragma once

#include <cstdint>
#include <map>

#include "engine/merger.h"
#include "input/source.h"
#include "perf_compat/samples/itrace.h"
#include "perf_compat/samples/sample_filter.h"

namespace branchline::perf_compat::samples {

// Hands a recording's own samples and records to a consumer.
class RecordedSamples {
 public:
  RecordedSamples(const input::Source& source, const Itrace& itrace, const query::Filter& filter,
                  const Needs& needs)
      : source_(source), itrace_(itrace), filter_(filter), needs_(needs) {}

  // Empty if no record matters.
  engine::RecordFilter record_filter() const;
  // Samples that carry counter values depend on the ones before, so they must be taken in order.
  bool needs_order() const;

  void take(const engine::PlacedRecord& placed, SampleFilter& sample_filter);

 private:
  void take_sample(Sample& sample, SampleFilter& sample_filter);
  void take_counters(Sample& sample, SampleFilter& sample_filter);

  const input::Source& source_;
  const Itrace& itrace_;
  const query::Filter& filter_;
  const Needs& needs_;
  std::map<uint64_t, uint64_t> counters_;  // the last value of each id
};

}  // namespace branchline::perf_compat::samples
