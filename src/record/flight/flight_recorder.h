#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "base/warnings.h"
#include "perfdata/trigger.h"
#include "record/flight/kept_files.h"
#include "record/flight/slow_scan.h"
#include "record/flight/trace_log.h"
#include "record/settings.h"
#include "record/totals.h"

namespace branchline::record {

// Keeps a file for each trigger, from a log that the kernel's rings or the emulator fill.
class FlightRecorder {
 public:
  // What every file starts and ends with.
  struct Frame {
    std::function<void(perfdata::Writer&)> begin;
    std::function<void(perfdata::Writer&)> finish;
  };

  FlightRecorder(const Settings& settings, TraceLog::Layout layout, Frame frame,
                 Warnings& warnings);

  TraceLog& log() { return log_; }
  // The log must have all up to now.
  void keep(perfdata::Trigger trigger);
  void pass_over(uint64_t triggers) { kept_.passed_over += triggers; }

  // Call it after each round, and when the descriptor is readable. A program that can wait for the
  // decoder gets no further ahead of it.
  void advance(bool waits);
  int descriptor() const { return scan_ ? scan_->descriptor() : -1; }
  Kept finish();

 private:
  struct Moment {
    perfdata::Trigger trigger;
    TraceLog::Cut cut;
    uint64_t logged;  // TraceLog::added() by then
  };

  void take_slow_calls(bool waits);
  void offer(Moment moment);
  bool may_write();
  void write(const Moment& moment);
  TraceLog::Offsets start_of(const Moment& moment);
  // Returns the bytes of trace.
  uint64_t write_part(perfdata::Writer& writer, const TraceLog::Part& part,
                      const perfdata::Trigger* trigger) const;

  const Flight& settings_;
  Frame frame_;
  Warnings& warnings_;
  TraceLog log_;
  KeptFiles files_;
  std::optional<SlowScan> scan_;
  std::optional<Moment> waiting_;
  Kept kept_;
  uint64_t last_slow_end_ = 0;
  double allowance_;  // the bytes that may be written at once
  std::chrono::steady_clock::time_point allowed_at_ = std::chrono::steady_clock::now();
};

}  // namespace branchline::record
