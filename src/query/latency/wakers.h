#pragma once

#include <span>

#include "query/latency/explanation.h"

namespace branchline::query::latency {

// Fills in Cause::wakers, and the waker of each call.
void add_wakers(const Session& session, calls::Walk& walk, std::span<Cause> causes);

}  // namespace branchline::query::latency
