#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "trace/batch.h"
#include "trace/block.h"
#include "trace/timeline.h"

namespace branchline::trace {

// Fills a batch, and keeps track of whose trace it is as time passes.
class StepWriter {
 public:
  // tally() needs `counts`, and leaves them at zero.
  StepWriter(const Timeline& timeline, const Stream& stream, Batch& batch,
             std::vector<uint32_t>* counts = nullptr)
      : timeline_(timeline), stream_(stream), batch_(batch), counts_(counts) {}

  Batch& batch() { return batch_; }
  const Context& context() const { return attribution_.context; }
  // attribute() must be called again once the time reaches this.
  uint64_t valid_until() const { return attribution_.valid_until; }

  void attribute(const Span& span, uint64_t time, int32_t tid = -1) {
    attribute(stream_.switches, span, time, tid);
  }
  // With the switches that a SwitchReader gives for that time.
  void attribute(std::span<const Switch> switches, const Span& span, uint64_t time, int32_t tid);

  void add(const Step& step) { batch_.add(step); }
  void add_event(Step step, const Event& event);
  void add_skip(uint64_t bytes);
  void add_endless_loop(uint64_t time) {
    batch_.endless_loops.push_back({batch_.segments.size() - 1, time});
  }

  // Counts runs of a whole block.
  void tally(LoadedBlock place, uint32_t runs = 1) {
    const uint32_t number = place.block->number;
    if (number >= counted_.size() || counted_[number] == 0) [[unlikely]] {
      start_tally(place);
    }
    counted_[number] += runs;
  }
  // For a decoder that keeps counts of its own. It is called when those have to be tallied.
  std::function<void()> collect_tallies;

  // Forgets all that was written.
  void discard();
  void finish(uint64_t latest_time) {
    write_tallies();
    batch_.latest_time = latest_time;
  }

 private:
  void start_tally(LoadedBlock place);
  void write_tallies();

  const Timeline& timeline_;
  const Stream& stream_;
  Batch& batch_;
  Timeline::Attribution attribution_{};
  std::vector<uint32_t>* counts_;
  std::span<uint32_t> counted_;  // the same, with one load less
  std::vector<LoadedBlock> tallied_;
};

}  // namespace branchline::trace
