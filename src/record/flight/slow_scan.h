#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <optional>
#include <vector>

#include "base/descriptor.h"
#include "base/warnings.h"
#include "query/slow_calls.h"
#include "record/flight/trace_log.h"

namespace branchline::record {

// Decodes a log's trace as it comes, a batch at a time and on a thread of its own, and finds the
// slow calls.
class SlowScan {
 public:
  using WritePart = std::function<void(perfdata::Writer&, const TraceLog::Part&)>;

  struct Found {
    std::vector<query::SlowCalls::Call> calls;
    TraceLog::Cut cut;  // where the batch ended
  };

  SlowScan(std::vector<query::CallLimit> limits, const TraceLog& log, WritePart write_part,
           Warnings& warnings);

  // Starts on a batch, unless one is under way or it is too soon.
  void start_if_due();
  void start_last() { start(true); }
  // Is readable once a batch is done.
  int descriptor() const { return done_.get(); }
  // Nothing if no batch is under way, or if it is not done and need not be waited for.
  std::optional<Found> take(bool waits);

  // The log must keep what leads up to these.
  const TraceLog::Offsets& scanned() const { return scanned_; }
  // Warns of what it could not look at, or never saw.
  void conclude() const;

 private:
  void start(bool is_last);

  std::vector<query::CallLimit> limits_;
  const TraceLog& log_;
  WritePart write_part_;
  Warnings& warnings_;
  query::SlowCalls calls_;  // the thread's, while a batch is under way
  TraceLog::Offsets scanned_;
  TraceLog::Cut cut_;
  uint64_t skipped_ = 0;  // bytes
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Descriptor done_;
  std::future<std::vector<query::SlowCalls::Call>> batch_;
};

}  // namespace branchline::record
