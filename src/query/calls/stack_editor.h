#pragma once

#include <vector>

#include "query/calls/stack_edits.h"
#include "query/calls/walk.h"

namespace branchline::query::calls {

// Makes the StackEdits of each window.
class StackEditor final : private Observer {
 public:
  // Walks the whole trace first, unless it is live.
  explicit StackEditor(Session& session);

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
    bool has_changed = false;
  };

  void enter(const Thread& thread, const Function& function, Edge edge) override;
  void leave(const Thread& thread, Edge edge) override;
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
