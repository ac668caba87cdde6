#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "history/history.h"
#include "perfdata/record.h"
#include "perfdata/sample.h"

namespace branchline::input {

// What the kernel or the recorder says never reached the recording.
struct RecordedLosses {
  struct Loss {
    enum class Kind : uint8_t {
      kTruncated,  // the trace buffer was full
      kPartial,    // the trace has holes
      kCollision,  // the hardware dropped samples, or wrote over trace
      kRecords,
      kSamples,
      kThrottle,  // the kernel stopped sampling for a while
      kError,     // an AUXTRACE_ERROR
      kNotTraced,
    };

    Kind kind;
    uint32_t code;  // of an error
    uint64_t count;
    uint64_t time;
    int32_t cpu;
    int32_t pid;  // -1 unless the loss is one thread's
    int32_t tid;
    history::Moment moment;
    std::string message;  // says what was not traced
  };

  // Takes a record of any type.
  void take(const perfdata::Record& record, const perfdata::Sample& sample, history::Moment moment);

  std::vector<Loss> all;
  uint64_t guest_samples = 0;
  std::optional<uint64_t> instructions;  // all that ran, if the recorder counted them
  bool awaits_round = false;             // the last round of a pipe is missing so far
};

}  // namespace branchline::input
