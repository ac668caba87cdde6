#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "query/calls/thread.h"
#include "query/stack_tree.h"

namespace branchline::query {

class Session;

// Adds up the time, or the instructions, of each distinct stack.
class StackWeights final : public calls::Observer, public StackTree {
 public:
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
  Clips clips() const override {
    return weight_ != Weight::kInstructions ? Clips::kKernel : Clips::kNothing;
  }
  void waited(const calls::Thread& thread, const calls::Wait& wait, uint64_t end) override;

  // After a pass by thread: gives the roots the names that their threads had last.
  void name_threads();
  // After that: puts the innermost frames first, or just after their threads.
  void reverse();

  // By tid.
  std::vector<Lifetime> threads() const;

 private:
  struct Position {
    Node node = 0;
    bool paused = false;
    uint64_t reading = 0;
  };

  Position& charge(const calls::Thread& thread);

  Node root_of(const calls::Thread& thread);
  Node node_of_stack(const calls::Thread& thread);
  void note_life(uint32_t index, const history::Thread& who, uint64_t time);

  const Session& session_;
  calls::Functions& functions_;
  bool by_thread_;
  std::optional<uint64_t> end_of_recording_;
  std::vector<Lifetime> lifetimes_;  // by thread
  std::map<Node, uint32_t> thread_roots_;
  const calls::Function& after_gap_;
  std::vector<Position> positions_;  // by thread
  std::vector<Node> joined_;         // for each node of the latest sums
};

}  // namespace branchline::query
