#pragma once

#include <cstdint>

#include "record/trace_losses.h"

namespace branchline::record {

// What went into files, also into those that were deleted since.
struct Kept {
  uint64_t trace_bytes = 0;
  uint64_t snapshots = 0;
  uint64_t file_size = 0;
  uint64_t deleted = 0;      // files
  uint64_t passed_over = 0;  // triggers that came too fast to get a file each
};

struct Totals : Kept {
  uint64_t samples = 0;
  uint64_t lost_records = 0;
  TraceLosses trace_losses;
  bool traced = false;
};

}  // namespace branchline::record
