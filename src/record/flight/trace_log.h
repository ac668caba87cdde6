#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "perfdata/event_table.h"
#include "perfdata/trigger.h"
#include "perfdata/writer.h"
#include "record/flight/record_list.h"
#include "record/flight/task_log.h"

namespace branchline::record {

// The newest trace of each ring, with the records that it needs in order to be decoded. Its memory
// is bounded. Any part of it can be written as a recording.
//
// Only AUX records tie a ring's trace to times and to the other records.
class TraceLog {
 public:
  struct Layout {
    perfdata::EventTable events;
    bool per_cpu;
    uint64_t size;           // the trace to keep of each ring
    uint64_t sync_distance;  // this much trace is sure to hold a sync point
    // Set if the hardware overwrites rings of this size, which are read only for a snapshot.
    uint64_t overwritten_size = 0;
    // Decoding can start at multiples of this within a piece of trace; with 0, only at its start.
    uint64_t unit = 1;
    // Whether an AUX record's time comes before that of all later trace in its ring.
    bool is_in_order = true;
  };

  using Offsets = std::map<int32_t, uint64_t>;  // in each ring's trace, by its CPU or thread

  // A point up to which the log is written.
  struct Cut {
    Offsets offsets;
    uint64_t sequence = 0;       // of the last record
    uint64_t time = UINT64_MAX;  // from here on, some ring's trace is left out
  };

  struct Part {
    Offsets from;
    Cut to;
    uint64_t records_after = 0;  // a sequence number, for adding to a file
    bool flags_holes = false;    // whether to say where a thread's trace may go on in a lost part
  };

  // 0 for a ring that is newer than the offsets.
  static uint64_t offset_in(const Offsets& offsets, int32_t ring) {
    const auto found = offsets.find(ring);
    return found != offsets.end() ? found->second : 0;
  }

  explicit TraceLog(Layout layout);

  // Whole records.
  void add_records(Bytes records);
  // A ring's records must come first.
  void add_trace(const perfdata::Auxtrace& place, Bytes trace, Bytes more_trace = {});
  // Drops what is too old, now and then. What leads up to `held` stays, within a limit.
  void tidy(const Offsets* held);

  Cut now() const;
  // Just after that time, and no later than `limit`.
  Cut cut_after(uint64_t time, const Cut& limit) const;
  // Where decoding must start in order to see all from that time, or from those offsets, on.
  Offsets sync_before(uint64_t time) const;
  Offsets sync_before(Offsets offsets) const;
  // The `size` bytes of each ring before a cut, less what could mislead; but all from `needed` on.
  Offsets window_before(const Cut& cut, const Offsets& needed) const;
  // The trace from these offsets on that has been dropped, in bytes.
  uint64_t dropped_since(const Offsets& offsets) const;
  // Whether the thread has run since that time in trace that lies before the offsets.
  bool lacks(int32_t tid, uint64_t time, const Offsets& from) const;

  // Returns the bytes of trace.
  uint64_t write(perfdata::Writer& writer, const Part& part) const;
  void write(perfdata::Writer& writer, const perfdata::Trigger& trigger) const;

  const Layout& layout() const { return layout_; }
  uint64_t added() const { return added_; }  // in bytes, ever
  bool knows(int32_t tid) const { return tasks_.knows(tid); }

 private:
  using Entry = RecordList::Entry;
  using Times = std::map<int32_t, uint64_t>;  // by thread

  struct Piece {
    uint64_t offset;
    std::vector<uint8_t> bytes;

    uint64_t end() const { return offset + bytes.size(); }
  };

  struct Ring {
    perfdata::Auxtrace place{};
    std::deque<Piece> pieces;  // each follows on from the one before
    RecordList records;
    uint64_t progress = 0;
    uint64_t floor = 0;             // the records of earlier trace are gone
    uint64_t since = 0;             // no trace is older than this
    uint64_t unseen_laps = 0;       // in bytes, that the offsets of its snapshots leave out
    uint64_t uncertain_until = 0;   // up to this record, `progress` may be too high
    std::optional<uint64_t> ended;  // `added_` when its thread did

    uint64_t start() const { return std::max(floor, pieces.empty() ? 0 : pieces.front().offset); }
    uint64_t end() const { return pieces.empty() ? 0 : pieces.back().end(); }
    bool has_trace() const { return progress != 0 || !pieces.empty(); }
  };

  static bool names_runner(perfdata::RecordType type) {
    using enum perfdata::RecordType;
    return type == kSwitch || type == kSwitchCpuWide || type == kItraceStart;
  }

  void add(const perfdata::Record& record);
  uint64_t progress_after(const Ring& ring, const perfdata::Record& record) const;
  void place_snapshot(Ring& ring, Piece& piece) const;
  bool is_foreign(const Ring& ring, const Entry& entry) const;
  void drop_old(Ring& ring, uint64_t offset, uint64_t time);
  void drop_ended(const Offsets* held);
  uint64_t most_held() const;
  Times lost_before(const Offsets& from) const;
  uint64_t start_for(const Ring& ring, uint64_t offset) const;
  bool can_have_holes() const { return layout_.per_cpu && has_times_ && layout_.is_in_order; }
  std::set<uint64_t> find_holes(const Part& part) const;
  class Selection;

  Layout layout_;
  bool has_times_;
  std::map<int32_t, Ring> rings_;
  TaskLog tasks_;
  Times lost_;  // when each last ran in trace that has been dropped
  uint64_t sequence_ = 0;
  uint64_t added_ = 0;
  uint64_t next_tidying_ = 0;     // in bytes added
  uint64_t tidied_sequence_ = 0;  // the last record by the last time
};

}  // namespace branchline::record
