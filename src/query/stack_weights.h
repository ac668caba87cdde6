#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "query/calls/call_tree.h"
#include "query/calls/thread.h"

namespace branchline::query {

class Session;

// kTime is time on CPU, and kWall adds the waits.
enum class Weight : uint8_t { kTime, kWall, kInstructions };

// Adds up the time, or the instructions, of each distinct stack.
class StackWeights final : public calls::Observer {
 public:
  using Node = calls::CallTree::Node;

  // What was weighed of one thread.
  struct Lifetime {
    int32_t pid = -1;
    int32_t tid = -1;
    std::string_view comm;  // its last
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;

    std::string name() const;
  };

  // With `by_thread`, each thread is the root of its stacks.
  StackWeights(const Session& session, calls::Functions& functions, Weight weight,
               bool by_thread = false);

  void enter(const calls::Thread& thread, const calls::Function& function,
             calls::Edge edge) override;
  void leave(const calls::Thread& thread, calls::Edge edge) override;
  bool takes_sums() const override { return true; }
  bool take_sums(const calls::Thread& thread, const calls::CallSums& sums) override;
  void waited(const calls::Thread& thread, const calls::Wait& wait, uint64_t end) override;

  // After a pass by thread: gives the roots the names that their threads had last.
  void name_threads();
  // After that: puts the innermost frames first, or just after their threads.
  void reverse();

  bool is_reversed() const { return is_reversed_; }
  // By tid.
  std::vector<Lifetime> threads() const;
  Weight weight() const { return weight_; }
  const calls::CallTree& tree() const { return tree_; }
  uint64_t own_weight(Node node) const { return weights_[node]; }
  // By node, with the weights of its children.
  std::vector<uint64_t> totals() const;
  // Visits the nodes whose total reaches `least`: parents first, and siblings by name.
  void visit(const std::vector<uint64_t>& totals, uint64_t least,
             const std::function<void(Node, uint32_t depth)>& visit) const;

 private:
  struct Position {
    Node node = 0;
    bool paused = false;
    uint64_t reading = 0;
  };

  Position& charge(const calls::Thread& thread);

  Node child(Node parent, const calls::Function& function);
  Node root_of(const calls::Thread& thread);
  Node node_of_stack(const calls::Thread& thread);
  void note_life(uint32_t index, const history::Thread& who, uint64_t time);

  const Session& session_;
  calls::Functions& functions_;
  Weight weight_;
  bool by_thread_;
  bool is_reversed_ = false;
  std::optional<uint64_t> end_of_recording_;
  std::vector<Lifetime> lifetimes_;  // by thread
  std::map<Node, uint32_t> thread_roots_;
  const calls::Function& after_gap_;
  calls::CallTree tree_;
  std::vector<uint64_t> weights_ = {0};  // by node
  std::vector<Position> positions_;      // by thread
  std::vector<Node> joined_;             // for each node of the latest sums
};

}  // namespace branchline::query
