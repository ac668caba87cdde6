#pragma once

// Puts the steps of all streams and the recording's own records in one order.
//
// Each stream keeps its own order, even where its time steps back. A record comes before steps
// of its own time. Among streams, the one that is running goes on until it passes another,
// and then the earliest takes over, the lowest-numbered first. That depends on the time of every
// step, so where a decoder may leave times out, the lowest-numbered always wins a tie.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <queue>
#include <span>
#include <variant>
#include <vector>

#include "engine/chunks.h"
#include "perfdata/cursor.h"
#include "perfdata/record.h"

namespace branchline::engine {

// Consecutive steps of one stream and one thread.
struct Run {
  size_t stream;
  const trace::Batch* batch;
  const trace::Context* context;
  std::span<const trace::Step> steps;
};

struct PlacedRecord {
  perfdata::Record record;
  history::Moment moment;  // the first at which it is in force
  bool is_early = false;   // it lies before Selection::from
};

// A stretch of the merged order, which a worker can turn into output on its own.
struct Window {
  std::optional<Cut> cut;  // just before it
  std::vector<std::variant<Run, PlacedRecord>> items;
  perfdata::RecordArena records;
  std::vector<Bytes> borrowed;  // the records that are still in the recording's map
  // The batches that ended here. Windows are finished in order, so no earlier one still uses them.
  std::vector<std::unique_ptr<trace::Batch>> spent;
};

// Empty if no record is wanted.
using RecordFilter = std::function<bool(const perfdata::Record&)>;

class Merger {
 public:
  // `cut_spacing` is in bytes of trace; 0 for no cuts.
  Merger(const input::Source& source, Chunks& chunks, RecordFilter wants_record,
         const Selection& selection, bool sorts_ties, uint64_t cut_spacing);

  // Takes on what the source has by now. It comes before the first fill(), too.
  void resume() { resuming_ = true; }
  // Fills an empty window with about `size` steps. False if there is no more for now.
  bool fill(Window& window, size_t size);

  // Where it has ended, once fill() has no more. Not if it has all records.
  Cut last_cut() const { return cut_at(end_time_); }

  // Of the record that is due next; the highest possible if there is none.
  uint64_t record_offset() const { return record_ != nullptr ? record_->offset : ~uint64_t{0}; }
  uint64_t records_read() const { return moment_; }

 private:
  struct Head {
    std::unique_ptr<trace::Batch> batch;
    size_t segment = 0;
    size_t step = 0;
    uint64_t time = 0;
    bool is_early = false;  // its steps are passed over until one is later than Selection::from
  };
  struct Waiting {
    uint64_t time;
    uint32_t ring;
    size_t stream;

    auto operator<=>(const Waiting&) const = default;
  };

  void wake_streams(Window& window);
  void suspend(size_t stream) {
    waiting_.push({heads_[stream].time, chunks_.ring_of(stream), stream});
  }
  // The latest time up to which a stream may go on before a waiting one takes over.
  uint64_t turn_end(size_t stream) const;
  void go_on_from(const Cut& cut);
  uint64_t time_of_record() const;
  void read_record();
  bool record_is_due(uint64_t time) const {
    return record_ != nullptr && record_time_ <= std::min(time, last_record_time_);
  }
  perfdata::Record kept_for(Window& window) const;
  bool passes_cut(uint64_t time, Window& window);
  Cut cut_at(uint64_t time) const;
  bool prepare(size_t stream, Window& window);
  size_t take_run(size_t stream, size_t most, Window& window);

  const input::Source& source_;
  Chunks& chunks_;
  RecordFilter wants_record_;
  const Cut* from_;
  uint64_t end_time_;
  uint64_t last_record_time_;
  bool has_all_records_;
  bool sorts_ties_;

  uint64_t cut_spacing_;
  uint64_t bytes_at_cut_ = 0;
  uint64_t horizon_ = 0;                   // nothing that has been handed out is later
  uint64_t cut_time_ = trace::kEndOfTime;  // of the cut that it is heading for

  std::optional<perfdata::OrderedCursor> cursor_;
  const perfdata::Record* record_ = nullptr;
  history::Moment moment_ = 0;
  uint64_t record_nanoseconds_ = 0;
  uint64_t record_time_ = 0;

  std::vector<Head> heads_;
  bool resuming_ = false;
  uint64_t settled_time_ = 0;
  std::optional<size_t> running_;
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting_;
};

}  // namespace branchline::engine
