#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "analysis/calls/call_tree.h"
#include "analysis/calls/thread.h"
#include "output/wording.h"

namespace branchline::output::flame {

enum class Weight : uint8_t { kTime, kInstructions };

// Adds up the time on CPU, or the instructions, of each distinct stack.
class Flame final : public analysis::calls::Observer {
 public:
  Flame(analysis::calls::Functions& functions, Weight weight);

  void enter(const analysis::calls::Thread& thread, const analysis::calls::Function& function,
             analysis::calls::Edge edge) override;
  void leave(const analysis::calls::Thread& thread, analysis::calls::Edge edge) override;

  void write_folded(const Write& write) const;
  void write_html(std::string_view title, Clock clock, const Write& write) const;

 private:
  using Node = analysis::calls::CallTree::Node;

  struct Position {
    Node node = 0;
    bool paused = false;
    uint64_t reading = 0;
  };

  Position& charge(const analysis::calls::Thread& thread);
  std::vector<uint64_t> totals() const;
  // Visits the nodes whose total reaches `least`: parents first, and siblings by name.
  template <typename Visit>
  void visit(const std::vector<uint64_t>& totals, uint64_t least, Visit visit) const;

  Weight weight_;
  const analysis::calls::Function& after_gap_;
  analysis::calls::CallTree tree_;
  std::vector<uint64_t> weights_ = {0};  // by node
  std::vector<Position> positions_;      // by thread
};

}  // namespace branchline::output::flame
