#pragma once

#include <cstdint>

#include "base/warnings.h"
#include "perfdata/recording.h"
#include "perfdata/writer.h"

namespace branchline::perf_compat::repair {

struct Salvage {
  uint64_t records = 0;
  uint64_t trace_bytes = 0;
};

// Writes all that can be read of a recording as one finished file, with the header that perf needs.
Salvage repair(const perfdata::Recording& recording, perfdata::Writer& writer, Warnings& warnings);

}  // namespace branchline::perf_compat::repair
