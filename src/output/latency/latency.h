#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/calls/call_tree.h"
#include "analysis/calls/thread.h"
#include "output/latency/distribution.h"

namespace branchline::output::latency {

using Node = analysis::calls::CallTree::Node;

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
};

struct Call {
  uint64_t start;
  uint64_t duration;
  int32_t tid;
};

struct Measurements {
  Distribution durations;
  uint64_t incomplete = 0;    // calls whose start or end is not in the trace
  std::vector<Call> slowest;  // first

  // The rest is of outermost calls, so that recursion counts no time twice. The root of the tree is
  // the function itself.
  analysis::calls::CallTree tree;
  uint64_t outermost = 0;
  std::vector<Cost> costs;        // by node
  std::vector<uint64_t> reached;  // by node: how many of the calls got there
  Call worst = {};
  std::vector<std::pair<Node, Cost>> worst_costs;
};

// Measures the calls of one function. A call lasts until it returns, through any tail calls.
class Latency final : public analysis::calls::Observer {
 public:
  Latency(analysis::calls::Functions& functions, std::string name, size_t slowest);

  void enter(const analysis::calls::Thread& thread, const analysis::calls::Function& function,
             analysis::calls::Edge edge) override;
  void leave(const analysis::calls::Thread& thread, analysis::calls::Edge edge) override;

  // Counts the calls that were suspended and never resumed.
  void finish();

  const Measurements& measurements() const { return result_; }
  // Of the functions that ran, nearest first.
  std::vector<std::string> names_near() const;
  bool has_run() const { return target_ != nullptr; }

 private:
  struct Open {
    uint32_t depth;
    uint64_t start;
  };

  // One stack's calls that are under way.
  struct Activity {
    std::vector<Open> open;
    std::vector<Node> path;  // for each frame from the outermost call on
    bool in_tail_call = false;
    bool suspended = false;
    uint64_t time = 0;
    uint64_t instructions = 0;
    Node node = 0;
    // Of the outermost call so far.
    std::vector<std::pair<Node, Cost>> costs;
    std::vector<uint32_t> places;  // by node: where in `costs` it is, if that entry agrees

    Cost& cost_of(Node which);
  };

  void note(const analysis::calls::Function& function);
  Activity& activity_of(const analysis::calls::Thread& thread);
  void charge(Activity& activity, const analysis::calls::Thread& thread);
  void descend(Activity& activity, const analysis::calls::Thread& thread,
               const analysis::calls::Function& function, analysis::calls::Edge edge);
  void close(Activity& activity, const analysis::calls::Thread& thread, bool complete);

  std::string name_;
  size_t most_slowest_;
  const analysis::calls::Function& suspended_;
  const analysis::calls::Function* target_ = nullptr;
  std::vector<const analysis::calls::Function*> seen_;  // by index

  std::unordered_map<uint64_t, Activity> activities_;  // by stack
  uint64_t current_stack_ = 0;
  Activity* current_ = nullptr;
  Measurements result_;
};

}  // namespace branchline::output::latency
