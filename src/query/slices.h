#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "query/calls/inline_passes.h"
#include "query/calls/slice.h"
#include "query/calls/thread.h"

namespace branchline::query {

using calls::Slice;

struct Track {
  history::Thread who;
  std::vector<Slice> slices;  // each after those within it
  std::vector<Slice> open;

  // In order of time: each slice as it begins, and again as it ends.
  void for_each_edge(const std::function<void(const Slice&, bool begins)>& visit) const;
};

// A slice for each call, as long as they fit. Beyond that, a call that is shorter than a threshold
// loses its callees and is merged with its short neighbours, and the threshold rises as needed.
class Slices final : public calls::Observer {
 public:
  explicit Slices(size_t most) : most_(most), mark_every_(most / kMarksPerBudget + 1) {}

  void enter(const calls::Thread& thread, const calls::Function& function,
             calls::Edge edge) override;
  void leave(const calls::Thread& thread, calls::Edge edge) override;
  void enter_inlined(const calls::Thread& thread, const calls::Inlined& copy,
                     calls::Edge edge) override;
  void leave_inlined(const calls::Thread& thread, const calls::Inlined& copy,
                     calls::Edge edge) override;
  void line(const calls::Thread& thread, const calls::Origin& origin) override;
  Clips clips() const override { return Clips::kKernelAndWaits; }

  // Merges until at most `most` are left. False if nothing more could be merged.
  bool shrink_to(size_t most);

  const std::vector<Track>& tracks() const { return tracks_; }  // some may be empty
  size_t size() const { return size_; }
  uint64_t calls() const { return calls_; }
  uint64_t threshold() const { return threshold_; }
  // A stretch of time that fits unmerged. It starts with the call that most exceeds the mean of
  // its function.
  std::pair<uint64_t, uint64_t> window_of_interest() const;

 private:
  static constexpr size_t kMarksPerBudget = 16;

  struct Durations {
    uint64_t count = 0;
    uint64_t total = 0;
    uint64_t longest = 0;
    uint64_t start_of_longest = 0;
  };

  bool is_short(const Slice& slice) const;
  // Adds a slice after the first `size`, which must have room for it. Returns the new size.
  size_t add(std::vector<Slice>& slices, size_t size, Slice slice) const;

  size_t most_;
  size_t mark_every_;
  std::vector<Track> tracks_;
  calls::InlinePasses passes_;
  size_t size_ = 0;
  uint64_t calls_ = 0;
  uint64_t gaps_ = 0;
  uint64_t threshold_ = 0;
  uint64_t latest_ = 0;
  std::vector<uint64_t> marks_;  // the time after each `mark_every_` calls
  uint64_t next_mark_ = 0;
  std::vector<Durations> durations_;  // by function
};

}  // namespace branchline::query
