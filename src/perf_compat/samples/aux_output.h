#pragma once

// Events with the term aux-output, whose samples the processor writes into the trace.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "input/time_scale.h"
#include "perfdata/recording.h"
#include "trace/batch.h"
#include "trace/sample_field.h"

namespace branchline::perf_compat::samples {

// The fields of one such sample, as the decoder gave them.
class TracedSample {
 public:
  explicit TracedSample(std::span<const trace::Event> fields) : fields_(fields) {}

  std::optional<uint64_t> find(trace::SampleField field) const;
  // Sets the rest that the trace has and `sample.event` asks for. The spans then point into this
  // object.
  void fill(perfdata::Sample& sample, const input::TimeScale& scale, std::string_view cpuid);

 private:
  std::span<const trace::Event> fields_;
  std::vector<perfdata::BranchEntry> branches_;
  std::vector<uint64_t> registers_;
};

class AuxOutputEvents {
 public:
  AuxOutputEvents() = default;
  explicit AuxOutputEvents(const perfdata::Recording& recording);

  bool empty() const { return events_.empty(); }
  const std::string& cpuid() const { return cpuid_; }
  // Those that had these counters where and when `where` was taken. Never empty, unless all is.
  std::vector<const perfdata::Event*> on_counters(uint64_t counters,
                                                  const perfdata::Sample& where) const;

 private:
  // The kernel says so each time that it gives an event a counter.
  struct Assignment {
    uint64_t time;
    const perfdata::Event* event;
  };
  using Counter = std::pair<int32_t, uint64_t>;  // a CPU or else a thread, and the counter's number

  Counter counter_at(const perfdata::Sample& where, uint64_t number) const;

  std::vector<const perfdata::Event*> events_;
  bool by_cpu_ = false;
  std::map<Counter, std::vector<Assignment>> assignments_;  // by time
  std::string cpuid_;
};

}  // namespace branchline::perf_compat::samples
