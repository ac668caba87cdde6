#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "record/copiers.h"
#include "record/event_set.h"
#include "record/output.h"

namespace branchline::record {

// Moves what the rings hold to the output.
class Drain {
 public:
  Drain(const Plan& plan, EventSet& events, Output& output);

  // One round: all that is not meant to be overwritten.
  void run();
  // Stops the hardware for as long as it takes to copy the newest trace.
  void take_snapshot();
  // For the end of a file: the samples of rings that are overwritten.
  void take_newest_samples();

 private:
  struct Progress {
    bool had_trace = false;  // in the last round
    // In a ring that is overwritten: the head as of which each kind of record has been taken.
    uint64_t samples = 0;
    uint64_t others = 0;
  };

  struct Taken {
    RingSpan records;
    RingSpan trace;
  };

  Taken take(size_t buffer);
  void release(size_t buffer, const Taken& taken);
  void take_overwritten(size_t buffer, bool samples, bool is_paused);
  bool outlasts_samples(const perfdata::Record& record) const;

  const Plan& plan_;
  EventSet& events_;
  Output& output_;
  std::vector<Progress> progress_;  // by buffer
  std::optional<Copiers> copiers_;
};

}  // namespace branchline::record
