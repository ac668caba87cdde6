#pragma once

#include <cstdint>
#include <optional>

#include "trace/decoder.h"

namespace branchline::trace {

// The time is in ticks. It is found by halving, since times rise along a stream.
inline std::optional<SyncPoint> last_sync_before(const Protocol& protocol, const Stream& stream,
                                                 uint64_t time) {
  std::optional<SyncPoint> last;
  for (uint64_t low = 0, high = stream.size(); low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    const auto sync =
        protocol.find_sync(stream, stream.position_of(middle), stream.position_of(high));
    if (sync && sync->time != 0 && sync->time < time) {
      last = sync;
      low = stream.offset_of(sync->position) + 1;
    } else {
      high = middle;
    }
  }
  return last;
}

}  // namespace branchline::trace
