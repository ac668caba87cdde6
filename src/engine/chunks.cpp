#include "engine/chunks.h"

#include <algorithm>
#include <utility>

#include "trace/sync_search.h"

namespace branchline::engine {

using trace::Position;

struct Chunks::Chunk {
  const trace::Stream* stream;
  Position begin;
  Position end;
  // It is decoded from the first of these that is set, or else cold from `begin`.
  std::unique_ptr<trace::Seam> entry;
  std::optional<Position> sync;
  bool needs_entry = false;
  std::optional<trace::Seam::Carried> carried;  // makes the guess true, at a restart

  TaskPool::Handle task;
  std::unique_ptr<trace::Seam> guess;
  std::unique_ptr<trace::Seam> exit;
  std::unique_ptr<trace::Batch> batch;
};

namespace {

// Large enough to hide the warm-up, and small enough that a batch of each stream fits in memory.
ChunkSize choose_chunk_size(const trace::Request& request, size_t streams, uint64_t bytes,
                            unsigned workers) {
  constexpr size_t kKibibyte = 1024;
  const trace::Depth depth = request.depth;
  const bool counts = depth == trace::Depth::kCounts || request.adds_up_branches;
  const bool compact = counts || depth == trace::Depth::kEvents;
  const size_t largest = (compact ? 1024 : 32) * kKibibyte;
  const size_t fitting = 16 * largest / std::max<size_t>(streams, 1);
  // Handing over counts costs as much as the code that ran, however short the chunk is.
  const size_t worthwhile = counts ? std::min<size_t>(bytes / 32, 512 * kKibibyte) : 0;
  const size_t sharing = std::max<size_t>({bytes / (16 * workers), worthwhile, 32 * kKibibyte});
  const size_t size = std::clamp(std::min(fitting, sharing), kKibibyte, largest);
  // With a step for each block, a larger chunk would no longer be in the cache when it is read.
  const size_t least =
      depth == trace::Depth::kInstructions && request.trail_length < trace::Request::kLongTrail
          ? std::min(size, 4 * kKibibyte)
          : size;
  return {least, 4 * size};
}

// Without times, steps are ordered by the moment at which perf would decode them.
void order_by_moment(trace::Batch& batch) {
  for (size_t i = 0; i < batch.segments.size(); ++i) {
    const auto& [first, context] = batch.segments[i];
    for (trace::Step& step : batch.steps().first(batch.end_of_segment(i)).subspan(first)) {
      step.time = context.moment;
    }
    batch.latest_time = context.moment;
  }
}

}  // namespace

Chunks::Chunks(const input::Source& source, const Selection& selection, size_t chunk_size,
               bool finds_restarts, Decoders& decoders, TaskPool& pool)
    : source_(source),
      selection_(selection),
      decoders_(decoders),
      pool_(pool),
      given_chunk_size_(chunk_size) {
  if (source.trace() != nullptr && (pool.workers() > 1 || finds_restarts)) {
    warm_up_ = source.trace()->protocol->warm_up(decoders.request());
  }
}

size_t Chunks::lead() const {
  constexpr size_t kMostSpare = 8;
  // A step for each block or branch takes some 150 times the trace's size, and trails 30 times.
  constexpr uint64_t kMostSpeltOut = 512 << 10;
  constexpr uint64_t kMostInTrails = 1536 << 10;
  constexpr size_t kFewest = 4;
  const size_t workers = pool_.workers();
  if (workers == 1) return 0;
  const size_t wanted = workers + std::min(workers, kMostSpare);
  const trace::Request& request = decoders_.request();
  const bool has_trails = request.trail_length >= trace::Request::kLongTrail;
  if (request.depth != trace::Depth::kInstructions &&
      (request.depth != trace::Depth::kBranches || request.adds_up_branches)) {
    return wanted;
  }
  const uint64_t most = has_trails ? kMostInTrails : kMostSpeltOut;
  return std::min(wanted, std::max<size_t>(most / (usual_length_ + 1), kFewest));
}

void Chunks::add_feeds() {
  const input::TraceSource& trace = *source_.trace();
  for (; streams_seen_ < trace.streams.size(); ++streams_seen_) {
    const trace::Stream& stream = trace.streams[streams_seen_];
    const auto& cpus = selection_.cpus;
    if (!cpus.empty() && stream.cpu >= 0 && std::count(cpus.begin(), cpus.end(), stream.cpu) == 0) {
      continue;
    }
    const auto sync = selection_.start != 0
                          ? trace::last_sync_before(*trace.protocol, stream, selection_.start)
                          : std::nullopt;
    const Position begin = sync ? sync->position : Position();
    feeds_.push_back({.stream = streams_seen_, .end = begin, .begin = begin});
    if (selection_.from != nullptr) restart(feeds_.back(), selection_.from->heads[streams_seen_]);
  }
}

void Chunks::restart(Feed& feed, const Cut::Head& head) const {
  const trace::Stream& stream = stream_of(feed);
  feed.restart = head.restart;
  feed.gaps = GapCounter(head.restart.epoch);
  feed.time = head.time;
  feed.begin = head.time == trace::kEndOfTime || head.time > selection_.end
                   ? stream.end()
                   : stream.position_of(head.restart.begin);
  if (head.restart.begin != 0) feed.sync = stream.position_of(head.restart.sync);
}

// A worker alone needs no guess, so it makes one only now and then, to find a restart.
bool Chunks::seeks_sync(const Feed& feed) const {
  constexpr uint64_t kWarmUpsApart = 32;
  if (!warm_up_) return false;
  const uint64_t begin = stream_of(feed).offset_of(feed.begin);
  const uint64_t last = feed.sync ? begin : feed.restart.begin;
  return pool_.workers() > 1 || given_chunk_size_ != 0 ||
         begin + chunk_size_.least >= last + kWarmUpsApart * *warm_up_;
}

void Chunks::resume(bool drop) {
  if (source_.trace() == nullptr) return;
  add_feeds();
  uint64_t gained = 0;
  for (size_t index = 0; index < feeds_.size(); ++index) {
    Feed& feed = feeds_[index];
    const trace::Stream& stream = stream_of(feed);
    for (const auto& chunk : feed.planned) chunk->stream = &stream;
    if (feed.closed) continue;
    const Position end = std::max(feed.end, source_.sealed_end(stream));
    gained += stream.offset_of(end) - stream.offset_of(std::exchange(feed.end, end));
    if (drop) drop_sealed(index);
    if (feed.begin < feed.end) unplanned_.emplace(feed.time, index);
  }
  statistics_.trace_bytes += gained;
  chunk_size_ = given_chunk_size_ != 0 ? ChunkSize{given_chunk_size_, 4 * given_chunk_size_}
                                       : choose_chunk_size(decoders_.request(), feeds_.size(),
                                                           gained, pool_.workers());
}

// Goes on from the last sync point that is near the end, with a decoder that starts afresh.
void Chunks::drop_sealed(size_t index) {
  constexpr uint64_t kNear = 64 << 10;
  Feed& feed = feeds_[index];
  const trace::Stream& stream = stream_of(feed);
  const uint64_t begin = stream.offset_of(feed.begin);
  const uint64_t end = stream.offset_of(feed.end);
  if (end - begin < 2 * kNear) return;
  const auto sync =
      source_.trace()->protocol->find_sync(stream, stream.position_of(end - kNear), feed.end);
  feed.begin = sync ? sync->position : feed.end;
  feed.first = true;
  feed.sync.reset();
  statistics_.dropped_bytes += stream.offset_of(feed.begin) - begin;
  unplanned_.erase({feed.time, index});
}

const uint8_t* Chunks::pause() {
  const uint8_t* earliest = nullptr;
  for (const Feed& feed : feeds_) {
    for (const auto& chunk : feed.planned) {
      if (chunk->task) pool_.wait(chunk->task);
    }
    const auto& spans = stream_of(feed).spans;
    const size_t next = (feed.planned.empty() ? feed.begin : feed.planned.front()->begin).span;
    if (feed.closed || next >= spans.size()) continue;
    earliest = std::min(earliest != nullptr ? earliest : spans[next].bytes.data(),
                        spans[next].bytes.data());
  }
  return earliest;
}

Chunks::~Chunks() = default;

void Chunks::plan(size_t index) {
  Feed& feed = feeds_[index];
  const trace::Stream& stream = stream_of(feed);
  unplanned_.erase({feed.time, index});

  const auto chunk = std::make_shared<Chunk>(Chunk{.stream = &stream,
                                                   .begin = feed.begin,
                                                   .sync = feed.sync,
                                                   .needs_entry = !feed.first && !feed.sync});
  if (feed.first && feed.sync) chunk->carried = feed.restart.carried;
  // With no sync point in reach, the next chunk has to wait for this one's state.
  const uint64_t least = stream.offset_of(feed.begin) + chunk_size_.least;
  const Position most = stream.position_of(stream.offset_of(feed.begin) + chunk_size_.most);
  const auto sync = seeks_sync(feed) ? source_.trace()->protocol->find_sync(
                                           stream, stream.position_of(least), most)
                                     : std::nullopt;
  chunk->end = stream.position_of(sync ? stream.offset_of(sync->position) + *warm_up_ : least);
  feed.sync = sync && chunk->end < feed.end ? std::optional(sync->position) : std::nullopt;
  feed.begin = chunk->end = std::min(chunk->end, feed.end);
  feed.first = false;
  if (feed.begin < feed.end) {
    const bool timeless = source_.trace()->timeless;
    feed.time = timeless ? stream.spans[feed.begin.span].moment : sync ? sync->time : feed.time;
    unplanned_.emplace(feed.time, index);
  }

  const uint64_t length = stream.offset_of(chunk->end) - stream.offset_of(chunk->begin);
  usual_length_ = std::max(length, usual_length_ - usual_length_ / 8);
  if (spare_.empty()) {
    spare_.push_back(std::make_unique<trace::Batch>());
    // Room that stays unused costs nothing, while growing leaves holes in the heap.
    if (feeds_.size() < lead()) spare_.back()->room(most_steps_);
  }
  chunk->batch = std::move(spare_.back());
  spare_.pop_back();
  feed.planned.push_back(chunk);
  ++planned_count_;
  if (!chunk->needs_entry) {
    submit(chunk);
  } else if (feed.planned.size() == 1) {
    chunk->entry = std::move(feed.truth);
    submit(chunk);
  }
}

void Chunks::plan_ahead() {
  while (planned_count_ < lead() && !unplanned_.empty()) plan(unplanned_.begin()->second);
}

// A stream whose steps have no times never has to wait for another in the merge, so its next chunks
// are needed first, whatever their time.
void Chunks::plan_ahead_in(size_t index) {
  constexpr size_t kMostLeads = 4;
  const Feed& feed = feeds_[index];
  while (feed.planned.size() < lead() && planned_count_ < kMostLeads * lead() &&
         feed.begin < feed.end) {
    plan(index);
  }
}

void Chunks::submit(const std::shared_ptr<Chunk>& chunk) {
  chunk->task = pool_.submit([this, own = chunk.get()](unsigned worker) { decode(*own, worker); });
}

void Chunks::decode(Chunk& chunk, unsigned worker) const {
  trace::Decoder& decoder = decoders_.of(worker);
  trace::Batch& batch = *chunk.batch;
  batch.clear();
  if (!chunk.entry && chunk.sync) {
    chunk.guess = decoder.start(*chunk.stream, *chunk.sync, chunk.begin, batch);
    batch.clear();
    if (chunk.carried) {
      chunk.entry = std::move(chunk.guess);
      chunk.entry->carry(*chunk.carried);
    }
  }
  const trace::Seam* entry = chunk.entry ? chunk.entry.get() : chunk.guess.get();
  chunk.exit = entry != nullptr ? decoder.resume(*chunk.stream, *entry, chunk.end, batch)
                                : decoder.start(*chunk.stream, chunk.begin, chunk.end, batch);
  if (source_.trace()->timeless) order_by_moment(batch);
  release(chunk);
}

std::unique_ptr<trace::Batch> Chunks::next(size_t index) {
  Feed& feed = feeds_[index];
  if (feed.planned.empty()) {
    if (feed.begin == feed.end) return nullptr;
    plan(index);
  }
  plan_ahead();
  const std::shared_ptr<Chunk> chunk = feed.planned.front();
  pool_.wait(chunk->task);
  if (chunk->guess && feed.truth->confirm(*chunk->guess, *chunk->exit)) {
    feed.restart = {chunk->stream->offset_of(*chunk->sync), chunk->stream->offset_of(chunk->begin),
                    feed.truth->carried(), feed.gaps.epoch()};
  } else if (chunk->guess) {
    ++statistics_.chunks_decoded_twice;
    chunk->entry = std::move(feed.truth);
    decode(*chunk, 0);
  }
  feed.truth = std::move(chunk->exit);
  feed.planned.pop_front();
  --planned_count_;
  if (!feed.planned.empty() && feed.planned.front()->needs_entry) {
    feed.planned.front()->entry = std::move(feed.truth);
    submit(feed.planned.front());
  }
  plan_ahead();

  most_steps_ = std::max(most_steps_, chunk->batch->steps().size());
  ++statistics_.chunks;
  statistics_.tuned_bytes += chunk->batch->tuned_bytes;
  statistics_.decoded_bytes +=
      chunk->stream->offset_of(chunk->end) - chunk->stream->offset_of(chunk->begin);
  feed.gaps.add(*chunk->batch, selection_.is_wanted, statistics_.gaps);
  if (const auto steps = chunk->batch->steps(); steps.empty() || steps.back().time == 0) {
    plan_ahead_in(index);
  }
  return std::move(chunk->batch);
}

void Chunks::close(size_t index) {
  Feed& feed = feeds_[index];
  unplanned_.erase({feed.time, index});
  feed.begin = feed.end;
  feed.closed = true;
  for (const auto& chunk : feed.planned) {
    if (chunk->task) pool_.wait(chunk->task);
  }
  planned_count_ -= feed.planned.size();
  feed.planned.clear();
}

// Releasing memory stops every core for a moment, so it is done only twice in a megabyte.
void Chunks::release(const Chunk& chunk) const {
  constexpr uint64_t kStride = 512 << 10;
  const trace::Stream& stream = *chunk.stream;
  const uint64_t stride = kStride / std::min<uint64_t>(1 + feeds_.size() / 64, 8);
  const auto round_down = [&](Position at) {
    return at == stream.end() ? at : stream.position_of(stream.offset_of(at) / stride * stride);
  };
  const Position end = round_down(chunk.end);
  for (Position at = round_down(chunk.begin); at < end; at = {at.span + 1, 0}) {
    const Bytes bytes = stream.spans[at.span].bytes;
    source_.release(
        bytes.first(at.span == end.span ? end.offset : bytes.size()).subspan(at.offset));
  }
}

}  // namespace branchline::engine
