#pragma once

// Cuts streams into chunks, has the workers decode them ahead of need, and checks the seams.
//
// Only control flow starts afresh at a sync point; time, thread and error recovery carry over. So
// a chunk begins a little after one. A worker starts cold at the sync point, and its state on
// reaching the chunk is a guess. If that differs from the state in which the previous chunk ended,
// the chunk is decoded again from the true one. The result never depends on where the cuts are.
//
//           sync       begin                       end
//   ----------|----------|--------------------------|------
//              warm-up    the chunk's batch

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/task_pool.h"
#include "engine/cut.h"
#include "engine/decoders.h"
#include "engine/gaps.h"
#include "input/source.h"

namespace branchline::engine {

struct Statistics {
  uint64_t trace_bytes = 0;
  uint64_t decoded_bytes = 0;
  uint64_t tuned_bytes = 0;    // of those, taken by a decoder's tuned loops
  uint64_t dropped_bytes = 0;  // to catch up with a live recording
  uint64_t chunks = 0;
  uint64_t chunks_decoded_twice = 0;
  Gaps gaps;

  // Of another run over the same trace.
  void add_work(const Statistics& other) {
    decoded_bytes += other.decoded_bytes;
    tuned_bytes += other.tuned_bytes;
    chunks += other.chunks;
    chunks_decoded_twice += other.chunks_decoded_twice;
  }
};

// The part of the trace that is wanted.
struct Selection {
  std::vector<int32_t> cpus;  // empty for all
  // In ticks. As in perf, each stream starts cold at the last sync point before `start`.
  uint64_t start = 0;
  uint64_t end = trace::kEndOfTime;
  Wanted is_wanted;  // chooses the gaps that are counted
  // In place of `start` and `cpus`: go on exactly where an earlier run was. It must outlive the
  // run.
  const Cut* from = nullptr;
  // Whether the records before `from` and after `end` are wanted too.
  bool has_all_records = true;
};

// In bytes of trace. A chunk ends at the first sync point between the two, or else at the least.
struct ChunkSize {
  size_t least;
  size_t most;
};

class Chunks {
 public:
  // `chunk_size` is 0 to choose one. `finds_restarts` has seams checked even for one worker.
  Chunks(const input::Source& source, const Selection& selection, size_t chunk_size,
         bool finds_restarts, Decoders& decoders, TaskPool& pool);
  ~Chunks();

  // Takes on the trace that is sealed by now. With `drop`, passes over it instead.
  void resume(bool drop);
  // Waits for the workers, so that the source may change. Returns the earliest byte of trace that
  // is still needed, or null.
  const uint8_t* pause();

  size_t stream_count() const { return feeds_.size(); }
  uint32_t ring_of(size_t stream) const { return stream_of(feeds_[stream]).ring; }
  // The stream's next batch, or null at its end.
  std::unique_ptr<trace::Batch> next(size_t index);
  // At or before the start of the batch that next() gave last.
  const Restart& restart_of(size_t index) const { return feeds_[index].restart; }
  // No more of the stream is wanted.
  void close(size_t index);
  // Takes a batch back, to use its memory again.
  void recycle(std::unique_ptr<trace::Batch> batch) { spare_.push_back(std::move(batch)); }

  const Statistics& statistics() const { return statistics_; }

 private:
  struct Chunk;

  struct Feed {
    size_t stream;
    trace::Position end;  // of what is sealed
    // Where the next chunk begins, and the sync point just before it, if there is one.
    trace::Position begin;
    std::optional<trace::Position> sync;
    uint64_t time = 0;  // roughly when it begins
    bool first = true;
    bool closed = false;
    std::deque<std::shared_ptr<Chunk>> planned;
    std::unique_ptr<trace::Seam> truth;  // after the last batch that was handed out
    GapCounter gaps;
    Restart restart;
  };

  const trace::Stream& stream_of(const Feed& feed) const {
    return source_.trace()->streams[feed.stream];
  }
  // The chunks that keep all workers busy, as far as their steps fit in memory.
  size_t lead() const;
  void add_feeds();
  void restart(Feed& feed, const Cut::Head& head) const;
  bool seeks_sync(const Feed& feed) const;
  void drop_sealed(size_t index);
  void plan(size_t index);
  void plan_ahead();
  void plan_ahead_in(size_t index);
  void submit(const std::shared_ptr<Chunk>& chunk);
  void decode(Chunk& chunk, unsigned worker) const;
  void release(const Chunk& chunk) const;

  const input::Source& source_;
  Selection selection_;
  Decoders& decoders_;
  TaskPool& pool_;
  std::optional<size_t> warm_up_;
  size_t given_chunk_size_;
  ChunkSize chunk_size_{};
  size_t streams_seen_ = 0;
  std::vector<Feed> feeds_;
  std::set<std::pair<uint64_t, size_t>> unplanned_;  // streams, by the time of their next chunk
  size_t planned_count_ = 0;
  uint64_t usual_length_ = 0;  // of the latest chunks, in bytes
  size_t most_steps_ = 0;      // in any batch so far
  std::vector<std::unique_ptr<trace::Batch>> spare_;
  Statistics statistics_;
};

}  // namespace branchline::engine
