#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "perfdata/decompressor.h"
#include "perfdata/page_tracker.h"
#include "perfdata/record.h"
#include "perfdata/recording.h"

namespace branchline::perfdata {

// Deals with routine records in its own way, so that a cursor can leave them out.
class Skimmer {
 public:
  virtual ~Skimmer() = default;

  // Called before each record of the file. Returns the offset of the next that has to be read.
  virtual uint64_t pass(uint64_t offset) = 0;

  uint64_t latest_time = 0;  // of those that were passed; the cursor resets it
};

// Cuts one file's data into records in host order.
class RecordStream {
 public:
  // The tool's records are never compressed, and can be read before the events are known.
  enum class Scope { kAll, kToolRecords };

  RecordStream(const Recording& recording, const Recording::Part& part, PageTracker& pages,
               Scope scope, Skimmer* skimmer = nullptr);

  // Null at the end. The record is valid until the next call.
  const Record* next();

  // The next record's offset in the file; 0 while there may be more in a compressed one.
  uint64_t offset() const { return unpacking_ ? 0 : offset_; }
  // Whether an offset tells all about where it stands.
  bool can_seek() const { return !decompressor_ && !stopped_; }
  void seek(uint64_t offset) { offset_ = std::min(offset, end_); }

 private:
  RecordHeader header_at(const uint8_t* bytes) const;
  void frame(RecordHeader header, const uint8_t* bytes, uint64_t offset, bool mapped);
  bool frame_stored();
  bool frame_payload();
  bool frame_unpacked();
  void unpack();
  bool prepare();
  bool unpack_what_is_left(RecordHeader header, Bytes rest);
  bool stop_early(uint64_t offset, bool at_zeros = false);

  const Recording& recording_;
  const Recording::Part& part_;
  PageTracker& pages_;
  Scope scope_;
  Skimmer* skimmer_;
  bool swapped_;
  uint64_t offset_;
  uint64_t end_;
  Record record_;
  std::vector<uint64_t> copy_;  // of a record that had to be aligned or swapped
  std::optional<Decompressor> decompressor_;
  bool unpacking_ = false;
  bool stopped_ = false;
};

}  // namespace branchline::perfdata
