#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "perfdata/event.h"

namespace branchline::perfdata {

// Two or more events that were scheduled together.
struct EventGroup {
  std::string_view name;           // empty if it has none
  std::span<const Event> members;  // the leader first
};

// From the section of Feature::kGroupDesc. Throws Error if that does not fit the events.
std::vector<EventGroup> read_groups(Fields section, std::span<const Event> events);

}  // namespace branchline::perfdata
