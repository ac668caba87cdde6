#pragma once

#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "input/survey.h"
#include "input/trace_source.h"

namespace branchline::input {

// Which records tell what thread a CPU runs. Numbered as in perf's files.
enum class SwitchSource : uint8_t { kNone, kTracepoint, kPerTask, kCpuWide };

struct StreamRules {
  SwitchSource switch_source = SwitchSource::kNone;
  bool sees_switches = false;    // the decoder can find the kernel's switch in the trace
  bool follows_cpus = false;     // a thread's own stream gets the CPU of its last switch
  bool joins_snapshots = false;  // those whose offsets touch repeat nothing, and have no gap
  // Set if buffers may repeat each other. Gives what `later` adds, and whether there is no gap.
  std::function<std::pair<Bytes, bool>(Bytes earlier, Bytes later)> remove_overlap;
};

// Joins each ring's buffers into a stream, and works out whose trace it is at each time.
class StreamBuilder {
 public:
  StreamBuilder(const Survey& survey, StreamRules rules)
      : survey_(survey), rules_(std::move(rules)) {}

  // Adds what the survey has gained since the last call. A stream keeps its place.
  void extend(const TraceSource& source, std::vector<trace::Stream>& streams);

 private:
  struct Ring {
    size_t stream;
    size_t buffers = 0;  // how many have been taken
    size_t changes = 0;
    Bytes previous;
    trace::Span span;  // what the next span has in common with the last
  };

  void add_switches(const Survey::Queue& queue, const TraceSource& source, Ring& ring,
                    trace::Stream& stream) const;
  void add_cpus(const TraceSource& source, std::vector<trace::Stream>& streams);
  void add_spans(const Survey::Queue& queue, const TraceSource& source, Ring& ring,
                 trace::Stream& stream) const;

  const Survey& survey_;
  StreamRules rules_;
  std::map<uint32_t, Ring> rings_;
  std::map<int32_t, size_t> changes_taken_;                 // by CPU, for add_cpus()
  std::map<int32_t, std::vector<trace::Switch>> arrivals_;  // by tid, until it has a stream
};

// The same, all at once.
std::vector<trace::Stream> build_streams(const Survey& survey, const TraceSource& source,
                                         const StreamRules& rules);

}  // namespace branchline::input
