#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/fleet/request.h"
#include "query/fleet/recordings.h"

// A task is a process: `branchline --fleet-task`. Its input is what task_input() gives, followed by
// the outputs of any earlier tasks. Its output is packed totals, which cover those and its
// recordings. So whoever runs tasks only has to join bytes.
namespace branchline::cli::fleet {

constexpr std::string_view kTaskOption = "--fleet-task";

std::string task_input(const Request& request, unsigned jobs,
                       std::span<const query::fleet::Recording> recordings);

int run_task();

}  // namespace branchline::cli::fleet
