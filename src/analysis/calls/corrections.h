#pragma once

// Lets samples have true stacks. Those are made in parallel and cannot look ahead, so a walk of its
// own first notes each place where "a call pushes and a return pops" gives the wrong stack.

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/calls/thread_key.h"

namespace branchline::analysis {
class Session;
}

namespace branchline::analysis::calls {

struct Correction {
  // Twice the instructions that the thread has run, and one more for the beginning of trace.
  uint64_t position;
  size_t frames_kept;
  std::vector<uint64_t> return_addresses;  // to push after that
};

using Corrections = std::map<ThreadKey, std::vector<Correction>>;

Corrections find_corrections(Session& session);

}  // namespace branchline::analysis::calls
