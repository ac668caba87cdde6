#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "history/history.h"
#include "trace/batch.h"
#include "trace/stream.h"

namespace branchline::trace {

constexpr uint64_t kEndOfTime = ~uint64_t{0};

// Ties the trace's clock to the history: tells whose trace it was, and with which maps.
class Timeline {
 public:
  struct Attribution {
    Context context;
    uint64_t valid_until;  // the first tick at which the answer may differ
  };

  explicit Timeline(const history::History& history) : history_(history) {}

  // Without times, each span says whose it is.
  bool timeless() const { return timeless_; }
  void set_timeless(bool timeless) { timeless_ = timeless; }

  // The history reached `moment` at `time`. Moments must not decrease. If the time does, the
  // moments that were later are brought forward to it.
  void add(uint64_t time, history::Moment moment);

  // A record wins a tie with the trace: it is in force at its own tick.
  // `tid` is the thread that the trace itself names, or -1.
  Attribution attribute(const Stream& stream, const Span& span, uint64_t time,
                        int32_t tid = -1) const {
    return attribute(stream, stream.switches, span, time, tid);
  }
  // With the switches that a SwitchReader gives for that time.
  Attribution attribute(const Stream& stream, std::span<const Switch> switches, const Span& span,
                        uint64_t time, int32_t tid) const;

 private:
  struct Entry {
    uint64_t time;
    history::Moment moment;
  };

  history::Moment moment_at(uint64_t time) const;
  uint64_t time_of(history::Moment moment) const;

  const history::History& history_;
  bool timeless_ = true;
  std::vector<Entry> entries_;
};

}  // namespace branchline::trace
