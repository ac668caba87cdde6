#pragma once

#include <cstdint>
#include <utility>

#include "trace/batch.h"

namespace branchline::query::calls {

using ThreadKey = std::pair<uint64_t, int64_t>;

// Every CPU has an idle task of its own, all with one tid. The same goes for unknown threads.
inline ThreadKey key_of(const trace::Context& context) {
  constexpr int64_t kAboveAnyTid = int64_t{1} << 32;
  const history::Thread& thread = context.thread;
  const bool per_cpu = thread.tid == -1 || (thread.tid == 0 && thread.pid == 0);
  return {thread.identity, per_cpu ? kAboveAnyTid + context.cpu : thread.tid};
}

}  // namespace branchline::query::calls
