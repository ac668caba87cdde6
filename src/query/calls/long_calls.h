#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "query/calls/slice.h"
#include "query/calls/thread.h"

namespace branchline::query::calls {

class FunctionNumbers;

// Each thread's calls that last at least a threshold, with the shorter ones merged. The tracker
// fills it beside whatever its observer does, and workers sift their subtrees for it.
class LongCalls {
 public:
  struct Track {
    int32_t pid = -1;
    int32_t tid = -1;
    std::string comm;
    std::vector<Slice> slices;  // each after those within it
    // By depth. Those from before the pass start at 0, and get a function without a name.
    std::vector<Slice> open;
  };

  struct Bounds {
    uint64_t threshold = 1;  // doubles whenever there are more than `most`
    size_t most = SIZE_MAX;
    // Slices wholly outside are dropped.
    uint64_t start = 0;
    uint64_t end = UINT64_MAX;
  };

  explicit LongCalls(const Bounds& bounds) : bounds_(bounds), threshold_(bounds.threshold) {}

  // Workers may ask too.
  uint64_t threshold() const { return threshold_.load(std::memory_order_relaxed); }
  const std::vector<Track>& tracks() const { return tracks_; }  // by Thread::index

  void enter(const Thread& thread, const Function& function);
  void leave(const Thread& thread);
  // Their times count from the thread's present one, and their depths from its own.
  void add(const Thread& thread, std::span<const Slice> slices);

  std::string pack(FunctionNumbers& numbers) const;
  void unpack(std::string_view bytes, FunctionNumbers& numbers);

 private:
  Track& track_of(const Thread& thread);
  void add(Track& track, const Slice& slice);
  void raise_threshold();

  Bounds bounds_;
  std::atomic<uint64_t> threshold_;
  std::vector<Track> tracks_;
  size_t size_ = 0;
  ptrdiff_t open_ = 0;  // in all tracks
  ptrdiff_t most_open_ = 0;
};

}  // namespace branchline::query::calls
