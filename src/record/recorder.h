#pragma once

#include <optional>

#include "base/warnings.h"
#include "record/settings.h"
#include "record/totals.h"

namespace branchline::record {

struct Outcome {
  Totals totals;
  std::optional<int> wait_status;  // the command's, unless the control command "stop" ended it
  bool reached_max_size = false;
};

// Records from the kernel until the command or the processes end, or until it is told to stop.
// It takes over the calling process's signals.
Outcome record(const Settings& settings, Warnings& warnings);

}  // namespace branchline::record
