#include "query/calls/long_calls.h"

#include <algorithm>
#include <utility>

#include "index/packing.h"
#include "query/calls/function_numbers.h"

namespace branchline::query::calls {

namespace {

const Function kFromBefore{};

}  // namespace

LongCalls::Track& LongCalls::track_of(const Thread& thread) {
  if (thread.index >= tracks_.size()) tracks_.resize(thread.index + 1);
  return tracks_[thread.index];
}

void LongCalls::enter(const Thread& thread, const Function& function) {
  std::vector<Slice>& open = track_of(thread).open;
  if (open.size() != thread.depth) [[unlikely]]
    open.resize(thread.depth);
  most_open_ = std::max(most_open_, ++open_);
  open.push_back({thread.now, 0, &function, thread.depth, function.role == Role::kGap ? 1U : 0, 1});
}

void LongCalls::leave(const Thread& thread) {
  Track& track = track_of(thread);
  if (thread.depth == 0) {
    track.pid = thread.who.pid;
    track.tid = thread.who.tid;
    track.comm = thread.who.comm;
  }
  if (track.open.size() <= thread.depth) track.open.resize(thread.depth + 1);
  Slice slice = track.open.back();
  track.open.pop_back();
  --open_;
  // It needs a slice too, or the next short one would take in its callees.
  if (slice.function == nullptr) slice = {.function = &kFromBefore, .depth = thread.depth};
  slice.end = thread.now;
  add(track, slice);
}

void LongCalls::add(const Thread& thread, std::span<const Slice> slices) {
  Track& track = track_of(thread);
  for (Slice slice : slices) {
    slice.start += thread.now;
    slice.end += thread.now;
    slice.depth += thread.depth;
    add(track, slice);
  }
}

void LongCalls::add(Track& track, const Slice& slice) {
  if (slice.end < bounds_.start || slice.start > bounds_.end) return;
  const size_t before = track.slices.size();
  track.slices.push_back(slice);
  track.slices.resize(add_slice(track.slices.data(), before, slice, threshold()));
  size_ += track.slices.size() - before;
  // A call that is open has a slice to come and one within it, however high the threshold.
  if (size_ > bounds_.most && size_ - bounds_.most > 2 * (tracks_.size() + most_open_))
    raise_threshold();
}

void LongCalls::raise_threshold() {
  constexpr uint64_t kHighest = uint64_t{1} << 62;
  if (threshold() >= kHighest) {
    bounds_.most = 2 * size_;
    return;
  }
  const uint64_t threshold = threshold_ = std::max<uint64_t>(2 * this->threshold(), 1);
  size_ = 0;
  for (Track& track : tracks_) {
    size_t size = 0;
    for (const Slice& slice : track.slices)
      size = add_slice(track.slices.data(), size, slice, threshold);
    track.slices.resize(size);
    size_ += size;
  }
}

std::string LongCalls::pack(FunctionNumbers& numbers) const {
  index::Packer packer(&numbers);
  packer(threshold(), tracks_.size());
  for (const Track& track : tracks_) {
    packer(track.pid, track.tid, track.comm, track.slices.size());
    uint64_t last_end = 0;
    for (const Slice& slice : track.slices) {
      packer(slice.end - std::exchange(last_end, slice.end), slice.end - slice.start,
             slice.function, slice.depth, slice.gaps, slice.calls);
    }
  }
  return packer.take();
}

void LongCalls::unpack(std::string_view bytes, FunctionNumbers& numbers) {
  index::Unpacker unpacker(bytes, &numbers);
  uint64_t threshold = 0;
  size_t count = 0;
  unpacker(threshold, count);
  threshold_ = threshold;
  tracks_.resize(count);
  for (Track& track : tracks_) {
    unpacker(track.pid, track.tid, track.comm, count);
    track.slices.resize(count);
    uint64_t end = 0;
    for (Slice& slice : track.slices) {
      uint64_t duration = 0;
      unpacker(slice.end, duration, slice.function, slice.depth, slice.gaps, slice.calls);
      slice.end = end += slice.end;
      slice.start = end - duration;
    }
  }
}

}  // namespace branchline::query::calls
