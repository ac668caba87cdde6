#pragma once

// A recording of a busy machine is mostly switch records, millions of them. This goes over a part
// of the file at a few nanoseconds each, and notes only where each CPU's lie.

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "perfdata/recording.h"

namespace branchline::perfdata {

// Records that tell what thread a CPU runs: SWITCH, SWITCH_CPU_WIDE and ITRACE_START.
struct ThreadRecord {
  RecordType type;
  bool out;  // the thread is the one that runs next, and not the one that wrote the record
  int32_t pid;
  int32_t tid;
  uint64_t time;
};

// A stretch of the file that begins and ends with thread records of one CPU, in order of time.
struct SwitchExtent {
  uint64_t offset;
  uint64_t first_time;
  uint32_t size;
};

class SwitchScanner {
 public:
  // Records in a row that tell nothing of threads, maps or losses that an earlier one has not.
  struct Routine {
    uint64_t begin;
    uint64_t end;
    uint64_t latest_time;
  };

  struct Extent : SwitchExtent {
    uint64_t last_time;
    uint16_t cpu;
    bool is_ordered;  // if not, its time steps back
  };

  struct Findings {
    uint64_t begin = 0;
    uint64_t end = 0;
    std::vector<Routine> routines;
    std::vector<Extent> extents;
  };

  // Nothing unless the recording is one whole file in host order, and all events end their records
  // with thread, time and CPU in the same places.
  static std::optional<SwitchScanner> of(const Recording& recording);

  // From the record at `begin` to the first one at or after `stop`, or one that is not whole.
  [[gnu::flatten]] Findings scan(uint64_t begin, uint64_t stop) const;
  // A place in [begin, stop) that looks like the start of a record. It need not be the first.
  std::optional<uint64_t> guess_start(uint64_t begin, uint64_t stop) const;

  // Whether a scan puts this record into an extent.
  bool notes(const Record& record) const;
  void read(const SwitchExtent& extent, uint16_t cpu, std::vector<ThreadRecord>& records) const;

  Bytes bytes() const { return data_; }

 private:
  struct Trailer {
    uint64_t thread;  // the pid and the tid
    uint64_t time;
    uint32_t cpu;
  };

  SwitchScanner(Bytes data, size_t trailer_size, size_t cpu_offset)
      : data_(data), trailer_size_(trailer_size), cpu_offset_(cpu_offset) {}

  // Of a record that has the usual size for its type and a time; 0 for any other.
  size_t body_size(RecordHeader header) const;
  Trailer trailer_at(const uint8_t* at) const;
  bool is_usable(RecordHeader header, uint64_t offset, Trailer& trailer) const;
  // Where the next record begins, or 0 if this one is not whole.
  uint64_t end_of(RecordHeader header, uint64_t offset) const;

  Bytes data_;  // from the start of the file to the end of the records
  size_t trailer_size_;
  size_t cpu_offset_;
};

}  // namespace branchline::perfdata
