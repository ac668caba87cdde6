#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "query/latency/explanation.h"

namespace branchline::query::latency {

// Groups slow calls by the place that holds their extra time.
//
// Where the median call also went, the search follows the callee with the most extra time. Beyond
// that it goes on only while one callee has nearly all of it, so that the calls of one cause stop
// at the same place.
class CauseFinder {
 public:
  // The median call is the first one of that duration.
  CauseFinder(const Choice& choice, uint64_t median) : choice_(choice), median_duration_(median) {}

  void start_pass();
  // `tree` numbers the costs, and is the same throughout a pass.
  void add(const calls::CallTree& tree, const Call& call, const Costs& costs,
           const Blockage& longest);
  // Slow calls wait for the median call, but only so many.
  bool needs_another_pass() const { return has_dropped_calls_ && median_; }

  const std::optional<Call>& median() const { return median_; }
  std::vector<Cause> causes();

 private:
  struct Sample {
    SlowCall slow;
    Costs costs;  // in the order of the nodes, with the times of their children
  };

  struct Group {
    uint64_t calls = 0;
    uint64_t shortest = UINT64_MAX;
    std::map<Node, Cost> costs;
    std::vector<SlowCall> slowest;
  };

  // The costs of some calls, against as many median calls. All is by the place in `costs`.
  struct Comparison {
    const Costs& costs;
    std::vector<int64_t> extra;
    std::vector<int64_t> own_extra;
    std::vector<size_t> greatest_child;  // 0 if there is none
  };

  bool is_chosen(const Call& call) const;
  Costs translate(const calls::CallTree& tree, const Costs& costs);
  const Cost* in_median(Node node) const;
  bool strikes_anywhere(Node node) const;
  bool comes_first(const Comparison& compared, size_t one, size_t other) const;
  Comparison compare(const Costs& costs, uint64_t calls) const;
  size_t descend(const Comparison& compared, size_t from) const;
  Node place_of(const Costs& costs);
  void file(const Sample& sample);
  void add_example(Group& group, const SlowCall& slow) const;
  void join_groups();
  std::vector<Difference> differences(const Comparison& compared, uint64_t calls) const;
  Cause cause_of(Node place, const Group& group) const;

  Choice choice_;
  uint64_t median_duration_;
  std::optional<Call> median_;
  Costs median_costs_;

  calls::CallTree tree_;         // which outlasts a pass
  std::vector<Node> own_nodes_;  // by those of the pass
  std::vector<Sample> waiting_;
  size_t waiting_size_ = 0;
  bool has_dropped_calls_ = false;
  std::map<Node, Group> groups_;
};

}  // namespace branchline::query::latency
