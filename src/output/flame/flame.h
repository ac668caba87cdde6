#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "output/wording.h"
#include "query/calls/call_tree.h"
#include "query/calls/thread.h"

namespace branchline::output::flame {

enum class Weight : uint8_t { kTime, kInstructions };

// Adds up the time on CPU, or the instructions, of each distinct stack.
class Flame final : public query::calls::Observer {
 public:
  Flame(query::calls::Functions& functions, Weight weight);

  void enter(const query::calls::Thread& thread, const query::calls::Function& function,
             query::calls::Edge edge) override;
  void leave(const query::calls::Thread& thread, query::calls::Edge edge) override;
  bool takes_sums() const override { return true; }
  bool take_sums(const query::calls::Thread& thread, const query::calls::CallSums& sums) override;

  void write_folded(const Write& write) const;
  void write_html(std::string_view title, Clock clock, const Write& write) const;

 private:
  using Node = query::calls::CallTree::Node;

  struct Position {
    Node node = 0;
    bool paused = false;
    uint64_t reading = 0;
  };

  Position& charge(const query::calls::Thread& thread);
  std::vector<uint64_t> totals() const;
  // Visits the nodes whose total reaches `least`: parents first, and siblings by name.
  template <typename Visit>
  void visit(const std::vector<uint64_t>& totals, uint64_t least, Visit visit) const;

  Weight weight_;
  const query::calls::Function& after_gap_;
  query::calls::CallTree tree_;
  std::vector<uint64_t> weights_ = {0};  // by node
  std::vector<Position> positions_;      // by thread
  std::vector<Node> joined_;             // for each node of the latest sums
};

}  // namespace branchline::output::flame
