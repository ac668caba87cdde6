#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "perfdata/record.h"

namespace branchline::perfdata {

class Payload;

// Why a flight recorder kept a file. It is stored in a READ record, of which perf makes nothing.
struct Trigger {
  enum class Cause : uint32_t {
    kPlace,     // `name` ran
    kSlowCall,  // of `name`, from `start` to `time`
    kCrash,     // the process died of `signal`
    kEnd,       // of the recording, or of a process whose status is not known
    kProgram,   // it asked, with branchline_snapshot()
    kUser,      // by SIGUSR2 or a control command
  };

  Cause cause;
  int32_t signal = 0;  // 0 if unknown
  int32_t pid = -1;    // -1 if unknown, as is `tid`
  int32_t tid = -1;
  uint64_t start = 0;  // in nanoseconds; 0 if unknown, as is `time`
  uint64_t time = 0;
  std::string name;  // as the user typed it
};

// The record's body, up to its sample_id trailer.
Payload body_of(const Trigger& trigger);
// Nothing for any other record.
std::optional<Trigger> read_trigger(const Record& record);

}  // namespace branchline::perfdata
