#pragma once

#include <span>

#include "cli/fleet/request.h"
#include "query/fleet/recordings.h"
#include "query/fleet/total.h"

// The two places where tasks run. Each throws Error if a task fails as a whole.
namespace branchline::cli::fleet {

struct Outcome {
  query::fleet::Total total;
  size_t tasks = 0;  // that read recordings
};

Outcome run_here(const Request& request, std::span<const query::fleet::Recording> recordings);
Outcome run_on_dask(const Request& request, std::span<const query::fleet::Recording> recordings);

}  // namespace branchline::cli::fleet
