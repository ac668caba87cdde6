#pragma once

#include <vector>

#include "query/calls/stack_edits.h"
#include "query/calls/walk.h"

namespace branchline::query::calls {

// Makes the StackEdits of each window.
class StackEditor final : private Observer {
 public:
  // Walks the whole trace first, unless it is live or has an index.
  explicit StackEditor(Session& session);

  // Passes over all up to a time in ticks. The first window has to start at the cut.
  Walk::Position advance(uint64_t time) { return walk_.advance(tracker_, time); }
  // Call it for each window, in order.
  void take(const engine::Window& window, StackEdits& edits);
  const Tracker& tracker() const { return tracker_; }

 private:
  // What the edits so far have made of a thread's stack.
  struct Copy {
    std::vector<uint32_t> ends;  // by frame: the addresses up to its own return address
    uint32_t size = 0;
    uint32_t intact = 0;  // the least Thread::depth since
    uint64_t stub_return = 0;
    bool has_changed = true;
  };

  void enter(const Thread& thread, const Function& function, Edge edge) override;
  void leave(const Thread& thread, Edge edge) override;
  bool takes_sums() const override { return true; }
  bool take_sums(const Thread& /*thread*/, const CallSums& /*sums*/) override { return true; }
  Copy& copy_of(const Thread& thread);
  void update(const Thread& thread, const trace::Step* before, std::vector<StackEdit>& edits);

  Filter everything_;
  Walk walk_;
  Tracker tracker_;
  TransferExtractor extractor_;
  Transfers transfers_;
  std::vector<Copy> copies_;  // by thread
};

}  // namespace branchline::query::calls
