#pragma once

// The fastest way through trace, for commands that look at few of its steps. It takes thousands of
// tokens at a time through the graph, with one load for each. The hot loop starts it, works out the
// times from what it logs, and takes over where it stops.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "decode/pt/graph.h"
#include "decode/pt/tokens.h"
#include "decode/pt/way_counts.h"

namespace branchline::decode::pt {

// The walker's return addresses, of which the first `count` are in use.
struct Returns {
  std::vector<code::Place>& places;
  size_t& count;
};

// Each worker has its own.
class Sprint {
 public:
  Sprint(const Config& config, code::BlockCache& blocks, bool counts_legs);

  // Asked at each packet where one could start. After short sprints, it says no for a while.
  bool is_rested() {
    if (rest_ != 0) --rest_;
    return rest_ == 0;
  }

  // Whether it can start there. If so, stop() must follow.
  bool start(code::Place place, bool after_return, const code::BlockCache::View& view);
  // Takes the next tokens and advances `reading`. Returns whether there may be more.
  bool run(const Tokens::Bounds& bounds, Reading& reading, Returns returns);
  // Hands the calls that are still open to the walker.
  void stop(Returns returns);

  const Graph& graph() const { return graph_; }
  // Of the last run: the edge of each token, and then the node where it ended.
  std::span<const Spot> log() const { return {log_.data(), tokens_.all().size() + 1}; }
  const Tokens& tokens() const { return tokens_; }
  void move_hits_to(GrowingArray<trace::Hits>& hits) { counts_->move_to(hits); }

 private:
  struct Target {
    uint64_t address = 0;
    uint64_t view_key = 0;
    Spot spot = 0;
  };

  static constexpr int kTargetBits = 12;

  Target& slot_of(uint64_t address) {
    return targets_[address * 0x9e3779b97f4a7c15 >> (64 - kTargetBits)];
  }
  bool holds(const Target& slot, uint64_t address) const {
    return slot.address == address && slot.view_key == view_key_;
  }
  // 0 if it leads nowhere.
  Spot find_target(uint64_t address);
  bool is_in_reach(uint64_t address) const {
    return address != 0 && (address >= view_.kernel_start) == in_kernel_;
  }
  void follow(Returns returns);
  template <bool kCounts>
  [[gnu::noinline]] void follow_known();
  bool prepare(Returns returns);
  bool borrow_return(Returns returns);
  void take_uncompressed_return(EdgeId id, Spot target, Returns returns);
  void hand_over(Spot spot, Returns returns) const;

  const Config& config_;
  Graph graph_;
  std::optional<WayCounts> counts_;
  Tokens tokens_;
  code::BlockCache::View view_;
  bool in_kernel_ = false;  // perf estimates the time of the way out, so a sprint stays on one side
  uint64_t view_key_ = 0;   // of the view and the side

  Spot here_ = 0;
  size_t next_token_ = 0;
  size_t next_tip_ = 0;
  std::vector<Spot> stack_;  // return addresses above the walker's
  size_t depth_ = 0;
  std::array<Spot, Tokens::kRoom> log_;
  std::array<Target, size_t{1} << kTargetBits> targets_;

  size_t length_ = 0;  // in tokens
  unsigned rest_ = 0;  // in packets
  unsigned last_rest_ = 0;
};

}  // namespace branchline::decode::pt
