#pragma once

#include <set>
#include <string>

#include "output/profile/counts.h"
#include "output/profile/target.h"
#include "query/counts/branches.h"

namespace branchline::output::profile {

// What the files that ran in one recording have to do with the target.
struct Findings {
  Findings(const query::counts::Branches& branches, const Target& target);

  std::string other_build;  // describes a file that ran under the target's name, but is not it
  std::set<std::string> missing_files;         // what to tell of each
  const history::File* target_file = nullptr;  // the target as the recording knows it
};

// Adds the callees of indirect calls that left the target, by name.
void name_callees(const query::counts::Branches::Departures& departures, const Target& target,
                  Counts& ran);

}  // namespace branchline::output::profile
