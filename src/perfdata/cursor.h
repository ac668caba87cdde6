#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "perfdata/page_tracker.h"
#include "perfdata/record.h"
#include "perfdata/record_stream.h"
#include "perfdata/recording.h"

namespace branchline::perfdata {

// Reads records in file order. Compressed records are opened. Records of an unknown type, and
// samples of an unknown event, are skipped with a warning.
class FileCursor {
 public:
  explicit FileCursor(const Recording& recording, Skimmer* skimmer = nullptr);

  // Null at the end. The record is valid until the next call.
  const Record* next();

  // Of the next record. Nothing for a directory, or after a compressed record.
  std::optional<uint64_t> offset() const;
  void seek(uint64_t offset);

 private:
  const Recording& recording_;
  PageTracker pages_;
  std::vector<RecordStream> streams_;
  std::vector<RecordStream*> unfinished_;
  size_t current_ = 0;
  uint64_t turn_end_;
};

// Where an OrderedCursor stands. It holds the records between two offsets that are later than a
// time.
struct Bookmark {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t after_time = 0;
  uint64_t released = 0;   // how many of those
  uint64_t delivered = 0;  // likewise
  uint64_t round_limit = 0;
  bool at_end = false;
};

// Reads records in the order in which perf delivers them: the kernel's by time, a round at a
// time, and the rest as they come. On a live pipe, either cursor may have more after an end. A
// FINISHED_ROUND comes before the records that it releases.
class OrderedCursor {
 public:
  // What a skimmer leaves out does not change the order of the rest.
  explicit OrderedCursor(const Recording& recording, Skimmer* skimmer = nullptr);

  // Null at the end. The record is valid until the next call.
  const Record* next();
  // Whether a pause of the pipe let later records overtake this one. In a file it would have come
  // before them.
  bool was_overtaken() const { return overtaken_; }

  // Just before the record that next() gave last. Nothing if only reading from the start leads
  // there.
  std::optional<Bookmark> bookmark() const;
  // For a cursor that has read nothing yet, and has no skimmer.
  void go_to(const Bookmark& bookmark);

 private:
  struct Entry {
    uint64_t time;
    const uint8_t* bytes;
    const char* file;
    uint64_t offset : 62;
    uint64_t mapped : 1;
    uint64_t overtaken : 1;
  };

  bool hold(const Record& record);
  void release_until(uint64_t time);
  void end_round();
  void finish_round();
  void merge_runs();
  const Record* deliver(const Entry& entry);

  const Recording& recording_;
  Skimmer* skimmer_;
  FileCursor file_;
  PageTracker pages_;
  bool sorts_;
  bool releasing_ = false;
  bool at_end_ = false;
  bool overtaken_ = false;

  std::vector<Entry> queue_;
  std::vector<Entry> merged_;
  std::vector<size_t> run_starts_;  // where time steps back in the queue
  size_t delivered_ = 0;
  size_t released_ = 0;
  uint64_t round_end_ = 0;       // if the last record read was a FINISHED_ROUND
  uint64_t round_limit_ = 0;     // what the next FINISHED_ROUND releases
  uint64_t pause_limit_ = 0;     // the latest time that a pause has released
  uint64_t forgotten_time_ = 0;  // the latest of the records that earlier rounds released
  uint64_t first_held_ = 0;      // the lowest offset in the queue, as of the last release

  // A record is held for two rounds at most, so copies need only this round's and the last's.
  std::array<RecordArena, 2> copies_;
  Record record_;
};

}  // namespace branchline::perfdata
