#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "query/calls/call_tree.h"
#include "query/calls/inline_passes.h"
#include "query/calls/thread.h"
#include "query/latency/distribution.h"
#include "query/latency/targets.h"

namespace branchline::query::latency {

using Node = calls::CallTree::Node;

// What was spent in one node of the tree below the function, without its children.
struct Cost {
  uint64_t time = 0;
  uint64_t instructions = 0;
  uint64_t calls = 0;

  void operator+=(const Cost& other) {
    time += other.time;
    instructions += other.instructions;
    calls += other.calls;
  }
  void fields(auto& io) { io(time, instructions, calls); }
};

struct Call {
  uint64_t start;
  uint64_t end;
  uint64_t duration;  // less than from start to end if the function is inlined and scattered
  int32_t tid;

  void fields(auto& io) { io(start, end, duration, tid); }
};

// A time for which a thread was blocked.
struct Blockage {
  uint64_t start = 0;
  uint64_t end = 0;
  int32_t tid = 0;

  uint64_t duration() const { return end - start; }
};

// One of the functions that the name means.
struct Matched {
  const calls::Function* function;
  Targets::Match how;
  uint64_t calls = 0;
  uint64_t entries_seen = 0;  // those of the calls that are passes through an inlined copy
  uint64_t total = 0;
};

using Costs = std::vector<std::pair<Node, Cost>>;

struct Measurements {
  std::vector<Matched> matched;  // in order of appearance
  Distribution durations;
  uint64_t incomplete = 0;    // calls whose start or end is not in the trace
  uint64_t uncertain = 0;     // calls in a stack that trace cannot tell from another
  std::vector<Call> slowest;  // first

  // The rest is of outermost calls, so that recursion counts no time twice. The root of the tree is
  // the function itself.
  calls::CallTree tree;
  Distribution outermost;
  std::vector<Cost> costs;        // by node
  std::vector<uint64_t> reached;  // by node: how many of the calls got there
};

// Measures the calls of the targets. A call lasts until it returns, through any tail calls.
class Latency final : public calls::Observer, private calls::Search {
 public:
  using Edge = calls::Edge;
  using Function = calls::Function;
  using Inlined = calls::Inlined;
  using Thread = calls::Thread;

  // Gets each outermost call, with its costs and the longest time for which it was blocked.
  using Watcher = std::function<void(const Call&, const Costs&, const Blockage&)>;

  Latency(calls::Functions& functions, Targets& targets, size_t slowest, Watcher watcher = {});

  void enter(const Thread& thread, const Function& function, Edge edge) override;
  void leave(const Thread& thread, Edge edge) override;
  void enter_inlined(const Thread& thread, const Inlined& copy, Edge edge) override;
  void leave_inlined(const Thread& thread, const Inlined& copy, Edge edge) override;
  void line(const Thread& thread, const calls::Origin& origin) override;
  void abandon(uint64_t stack) override;
  void waited(const Thread& thread, const calls::Wait& wait, uint64_t end) override;
  bool takes_sums() const override { return true; }
  bool take_sums(const Thread& thread, const calls::CallSums& sums) override;
  Search* as_search() override { return this; }

  // Counts the calls that were suspended and never resumed.
  void finish();

  const Measurements& measurements() const { return result_; }

 private:
  static constexpr uint32_t kNoTarget = ~uint32_t{0};
  static constexpr uint32_t kUnseen = kNoTarget - 1;
  static constexpr uint32_t kNotEntered = kNoTarget - 2;  // a target, but without a number so far

  // A call under way.
  struct Open {
    uint32_t depth;
    uint32_t target;  // in Measurements::matched
    const Inlined* copy;
    Call call;  // so far; `end` is when it was last brought up to date
    Blockage longest;
  };

  // A pass through an inlined copy whose caller is running. It may yet go on.
  struct Paused {
    Open open;
    uint64_t instructions;  // the thread's, when it paused
    Costs costs;            // empty unless it is an outermost call

    uint32_t frame_depth() const { return open.depth - open.copy->depth; }
  };

  struct Level {
    Node node = calls::CallTree::kRoot;
    uint32_t target = kNoTarget;
  };

  // One stack's calls.
  struct Activity {
    std::vector<Open> open;
    std::vector<Paused> paused;  // by the depth of their frames
    std::vector<Level> path;     // for each frame from the outermost call on
    uint32_t left_target = kNoTarget;
    bool in_tail_call = false;
    bool suspended = false;
    uint64_t time = 0;
    uint64_t instructions = 0;
    Costs costs;         // of the outermost call so far; a node may come more than once
    size_t tidy_at = 0;  // the size at which to add those up

    Level top() const { return path.empty() ? Level() : path.back(); }
  };

  bool looks_for(const Function& function) override;
  bool is_between_calls() const override;
  uint32_t& entry_for(const Function& function);
  uint32_t target_of(const Function& function);
  Activity& activity_of(const Thread& thread);
  Cost& cost_of(Activity& activity, Node node);
  void tidy(Costs& costs);
  void charge(Activity& activity, const Thread& thread);
  bool carries_on(uint32_t caller, uint32_t callee, bool is_tail_call) const;
  void open(Activity& activity, const Thread& thread, uint32_t target, const Inlined* copy);
  void resume(Activity& activity, const Thread& thread, Paused paused);
  void descend(Activity& activity, const Function& function, uint32_t target, bool is_call);
  void ascend(Activity& activity, const Thread& thread, Edge edge);
  void end_passes(Activity& activity, const Thread& thread, Edge edge);
  Open take_open(Activity& activity, const Thread& thread);
  void close(Activity& activity, const Thread& thread, bool complete);
  void record(const Open& ended, Costs* costs);

  Targets& targets_;
  size_t most_slowest_;
  Watcher watcher_;
  const Function& suspended_;
  std::vector<uint32_t> targets_by_function_;
  calls::InlinePasses passes_;

  std::unordered_map<uint64_t, Activity> activities_;  // by stack
  uint64_t current_stack_ = 0;
  Activity* current_ = nullptr;
  // By node: where in the running activity's costs it is, if that entry agrees. All activities
  // share it, since one for each would cost the size of the tree at each switch.
  std::vector<uint32_t> places_ = {0};
  std::vector<Node> joined_;  // for each node of the latest sums
  Measurements result_;
};

}  // namespace branchline::query::latency
