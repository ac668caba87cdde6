#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "query/calls/thread.h"

namespace branchline::query::calls {

// Compilers scatter an inlined function among its caller's instructions, so execution enters and
// leaves it many times in one pass. They move its instructions, but a branch stays with the code
// that it steers. So a new pass begins where a block of the copy runs again and, since it last ran,
// the caller has decided on a branch or made a call; or where the copy's entry point is entered
// again. An observer passes on what it is told.
class InlinePasses {
 public:
  // Returns whether this begins a pass.
  bool enter(const Thread& thread, const Inlined& copy, Edge edge);
  void leave(const Thread& thread, const Inlined& copy);
  void line(const Thread& thread, const Origin& origin);
  // For the frames that are not inlined.
  void leave(const Thread& thread, Edge edge) {
    if (!stacks_.empty() && edge != Edge::kSwitch) [[unlikely]]
      end_frames(thread);
  }

 private:
  // The passes through one copy in one frame.
  struct Pass {
    uint64_t number = 0;  // of the latest
    uint64_t outer = 0;   // that of the copy around it, when the latest began
    bool has_entered = false;
    uint64_t left_at = 0;            // Frame::decisions
    uint64_t decisions_outside = 0;  // a running count
    // By block: the pass in which it last ran, and `decisions_outside` then.
    std::unordered_map<uint64_t, std::pair<uint64_t, uint64_t>> blocks;
  };

  struct Frame {
    uint32_t depth;
    uint64_t decisions = 0;
    std::unordered_map<const Inlined*, Pass> passes;
  };

  Frame* frame_at(const Thread& thread, uint32_t depth);
  void end_frames(const Thread& thread);

  std::unordered_map<uint64_t, std::vector<Frame>> stacks_;  // those with passes, by Stack::id
  uint64_t passes_ = 0;
};

}  // namespace branchline::query::calls
