#pragma once

// The fastest way through trace, for commands that look at few of its steps. It takes thousands of
// tokens at a time through the graph, with one load for each. The hot loop starts it, works out the
// times from what it logs, and takes over where it stops.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "formats/pt/block_counts.h"
#include "formats/pt/feeds.h"
#include "formats/pt/graph_builder.h"
#include "formats/pt/path_counts.h"
#include "formats/pt/tokens.h"

namespace branchline::formats::pt {

// The walker's return addresses, of which the first `count` are in use.
struct Returns {
  std::vector<trace::LoadedBlock>& places;
  size_t& count;
};

// What a sprint did in one run.
struct Run {
  std::span<const GraphRef> log;  // the edge of each token, and then the node where it ended
  std::span<const Tick> ticks;
  std::span<const Pause> pauses;
  std::span<const uint32_t> kernel_exits;  // the tokens that end in a branch to user space
};

// Each worker has its own.
class Sprint {
 public:
  Sprint(const Config& config, trace::BlockCache& blocks, Counting counting, bool times_each_step);

  // Asked at each packet where one could start. After short sprints, it says no for a while.
  bool is_rested() {
    if (rest_ != 0) --rest_;
    return rest_ == 0;
  }

  // The hot loop took a deferred TIP. A few may be damage, but more show how the hardware writes.
  void note_deferred_tip() {
    if (++deferred_tips_ == kFewDeferredTips && !config_.cyc) tokens_.keep_tips_apart();
  }

  // Whether it can start there. If so, stop() must follow.
  bool start(trace::LoadedBlock place, bool after_return, const trace::BlockCache::View& view);
  // Takes the next tokens and advances `reading`. Returns whether there may be more.
  bool run(Bounds bounds, Reading& reading, Returns returns);
  // Hands the calls that are still open to the walker.
  void stop(Returns returns);

  const Graph& graph() const { return graph_; }
  const Run& last_run() const { return run_; }
  void move_hits_to(GrowingArray<trace::Hits>& hits) { path_counts_->move_to(hits); }
  void move_tallies_to(trace::StepWriter& out) { block_counts_->move_to(out); }

 private:
  struct Target {
    uint64_t address = 0;
    uint64_t view_key = 0;
    GraphRef ref = 0;
  };

  static constexpr size_t kFewDeferredTips = 16;
  static constexpr int kTargetBits = 12;
  static constexpr size_t kShortestRun = 128;  // in tokens

  Target& slot_of(uint64_t address) {
    return targets_[address * 0x9e3779b97f4a7c15 >> (64 - kTargetBits)];
  }
  bool holds(const Target& slot, uint64_t address) const {
    return slot.address == address && slot.view_key == view_key_;
  }
  // 0 if it leads nowhere.
  GraphRef find_target(uint64_t address);
  bool is_in_reach(uint64_t address) const {
    return address != 0 && (address >= view_.kernel_start) == in_kernel_;
  }
  void set_side(bool in_kernel);
  template <typename Feed>
  void follow(Returns returns);
  template <typename Feed, Counting kCounting>
  [[gnu::noinline]] void follow_known(Returns returns);
  GraphRef* drop_return(GraphRef* top, Returns returns);
  template <typename Feed>
  bool prepare(Returns returns);
  bool borrow_return(Returns returns);
  GraphRef change_side(uint64_t address, size_t place);
  void take_slowly(EdgeId id, GraphRef target, Returns returns);
  void hand_over_stack(Returns returns);
  void hand_over(GraphRef ref, Returns returns) const;

  const Config& config_;
  const Counting counting_;
  Graph& graph_;
  GraphBuilder builder_;
  std::optional<PathCounts> path_counts_;
  std::optional<BlockCounts> block_counts_;
  Tokens tokens_;
  trace::BlockCache::View view_;
  // perf estimates the time of the way out of the kernel, so the loop stays on one side.
  bool in_kernel_ = false;
  uint64_t view_key_ = 0;  // of the view and the side

  GraphRef here_ = 0;
  FeedPosition next_;
  std::vector<GraphRef> stack_;  // return addresses above the walker's
  size_t depth_ = 0;
  std::array<GraphRef, Tokens::kRoom> log_;
  std::array<uint16_t, Tokens::kRoom> starts_;  // for a BitFeed
  std::vector<uint32_t> kernel_exits_;
  Run run_;
  std::array<Target, size_t{1} << kTargetBits> targets_;

  size_t deferred_tips_ = 0;
  bool keeps_summing_;
  size_t wanted_ = kShortestRun;
  size_t length_ = 0;  // in tokens
  unsigned rest_ = 0;  // in packets
  unsigned last_rest_ = 0;
};

}  // namespace branchline::formats::pt
