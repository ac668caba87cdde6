#pragma once

#include <string>

#include "perfdata/recording.h"

namespace branchline::perf_compat {

struct EventDetails {
  bool attrs = false;
  bool rates = false;
  bool groups = false;
  bool fields = false;
};

// The text of `perf evlist`.
std::string list_events(const perfdata::Recording& recording, const EventDetails& details);

}  // namespace branchline::perf_compat
