#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "record/event.h"

// Recording what belongs to a user (-u) or to a cgroup (-G).
namespace branchline::record {

// The running processes of a user, given by name or number. Throws Error if there are none.
std::vector<int32_t> processes_of_user(const std::string& user);

// One cgroup is for all events. Of several, the Nth is for the Nth event on the command line, and
// an empty name leaves that event alone. Throws Error.
void assign_cgroups(std::vector<Event>& events, const std::vector<std::string>& names);

}  // namespace branchline::record
