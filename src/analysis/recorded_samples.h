#pragma once

#include <cstdint>
#include <map>

#include "analysis/gate.h"
#include "analysis/itrace.h"
#include "engine/merger.h"
#include "engine/source.h"

namespace branchline::analysis {

// Hands a recording's own samples and records to a consumer.
class RecordedSamples {
 public:
  RecordedSamples(const engine::Source& source, const Itrace& itrace, const Filter& filter,
                  const Needs& needs)
      : source_(source), itrace_(itrace), filter_(filter), needs_(needs) {}

  // Empty if no record matters.
  engine::RecordFilter record_filter() const;
  // Samples that carry counter values depend on the ones before, so they must be taken in order.
  bool needs_order() const;

  void take(const engine::PlacedRecord& placed, Gate& gate);

 private:
  void take_sample(Sample& sample, Gate& gate);
  void take_counters(Sample& sample, Gate& gate);

  const engine::Source& source_;
  const Itrace& itrace_;
  const Filter& filter_;
  const Needs& needs_;
  std::map<uint64_t, uint64_t> counters_;  // the last value of each id
};

}  // namespace branchline::analysis
