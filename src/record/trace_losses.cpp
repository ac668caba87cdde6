#include "record/trace_losses.h"

#include <linux/perf_event.h>

#include "base/text.h"
#include "base/wording.h"

namespace branchline::record {

void TraceLosses::add(uint64_t aux_flags) {
  // SPE sets both of these for one loss.
  if ((aux_flags & PERF_AUX_FLAG_TRUNCATED) != 0) {
    ++truncations;
  } else if ((aux_flags & PERF_AUX_FLAG_PARTIAL) != 0) {
    ++holes;
  }
  if ((aux_flags & PERF_AUX_FLAG_COLLISION) != 0) ++collisions;
}

TraceLosses& TraceLosses::operator+=(const TraceLosses& other) {
  truncations += other.truncations;
  holes += other.holes;
  collisions += other.collisions;
  return *this;
}

std::string TraceLosses::text() const {
  std::string out = "trace truncated " + counted(truncations, "time");
  if (holes != 0) append(out, ", {}", counted(holes, "partial buffer"));
  if (collisions != 0) append(out, ", {}", counted(collisions, "collision"));
  return out;
}

}  // namespace branchline::record
