#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "base/bytes.h"
#include "perfdata/preamble.h"
#include "perfdata/record.h"

namespace branchline::record {

// Bytes that lie in a ring, in two parts if they run past its end.
struct RingSpan {
  uint64_t offset = 0;  // counted from the first byte that was ever written
  Bytes first;
  Bytes second;

  size_t size() const { return first.size() + second.size(); }
  RingSpan part(size_t start, size_t end) const;
  // `size` bytes from `start` on. They are copied to `spare` only if they lie in both parts.
  Bytes joined(size_t start, size_t size, std::vector<uint8_t>& spare) const;
};

// The one at the start of these bytes. It is empty unless they hold it whole.
perfdata::Record first_record(Bytes records);

void for_each_record(Bytes records, auto visit) {
  for (perfdata::Record record; !(record = first_record(records)).bytes.empty();) {
    visit(record);
    records = records.subspan(record.bytes.size());
  }
}

// An event's control page, data ring and AUX ring. It needs nothing else, so any thread may drain
// it, though only one at a time.
class Ring {
 public:
  struct Layout {
    size_t data_size;  // in bytes, a power of two of pages
    size_t aux_size;   // the same, or 0
    bool overwrite;    // the hardware does not wait for the AUX ring to be read
    bool backward;     // nor does the kernel for the data ring, which it fills from the top down
  };

  // Thrown by the constructor.
  struct Refused {
    int error;
  };

  Ring(int event, Layout layout);
  ~Ring();
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  // What the kernel has added. It stays in place until it is released.
  RingSpan records() const;
  void release_records(const RingSpan& records);
  RingSpan trace() const;
  void release_trace(const RingSpan& trace);

  // For a ring that is filled backward: a copy of the wanted records since `head` that survive,
  // oldest first. Moves `head` on.
  std::vector<uint8_t> records_since(
      uint64_t& head, bool is_paused,
      const std::function<bool(const perfdata::Record&)>& is_wanted) const;
  // Has the kernel drop its records meanwhile.
  void pause(bool paused) const;

  // What survives of the trace since the last snapshot, up to its newest `limit` bytes. The event
  // must stay disabled while the bytes are in use.
  RingSpan snapshot(size_t limit);

  perfdata::CounterClock clock() const;

 private:
  uint64_t snapshot_end(uint64_t head) const;

  int event_;
  perf_event_mmap_page* control_ = nullptr;
  Bytes data_;
  Bytes aux_;
  uint64_t last_snapshot_end_ = 0;
  std::vector<uint8_t> witness_;  // a copy of the bytes just before that
};

}  // namespace branchline::record
