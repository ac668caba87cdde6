#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "output/profile/counts.h"
#include "output/profile/departures.h"
#include "output/profile/target.h"
#include "query/session.h"

namespace branchline::output::profile {

// What counting one recording found out, besides the counts.
struct Findings {
  engine::Statistics statistics;
  bool has_branches = false;  // in any file
  bool ran_target = false;
  std::string other_build;  // describes a file that ran under the target's name, but is not it
  std::set<std::string> missing_files;         // what to tell of each
  const history::File* target_file = nullptr;  // the target as the recording knows it
  Departures departures;                       // if they were asked for
};

// Adds the branch ranges that ran in the target. It works on the decoder's steps, and makes no
// samples. The session must have trace.
Findings count_branch_ranges(query::Session& session, const Target& target, Counts& counts,
                             bool with_departures);

}  // namespace branchline::output::profile
