#pragma once

#include <map>
#include <string>

#include "base/warnings.h"
#include "output/profile/binaries.h"
#include "output/profile/format.h"
#include "query/session.h"

namespace branchline::output::profile {

struct GatherOptions {
  Needs needs = 0;
  bool is_for_storing = false;  // so nothing may be left out that some format could use
  Settings settings;
};

// What one input has of the wanted binaries.
struct Gathered {
  CountSet counts;
  // Why it has nothing of a named binary. If all are wanted and it has none, the key is Build().
  std::map<Build, std::string> problems;
  engine::Statistics statistics;
};

// Counts a recording's trace, branch stacks or sampled operations, or reads a counts file.
Gathered gather(const query::SessionOptions& input, const GatherOptions& options,
                Binaries& binaries, Warnings& warnings);

}  // namespace branchline::output::profile
