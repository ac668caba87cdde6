#include "perfdata/groups.h"

namespace branchline::perfdata {

std::vector<EventGroup> read_groups(Fields section, std::span<const Event> events) {
  std::vector<EventGroup> groups;
  size_t first_free = 0;
  for (uint32_t count = section.u32(); count != 0; --count) {
    const std::string_view name = section.sized_string();
    const size_t leader = section.u32();
    const size_t members = section.u32();
    if (leader < first_free || leader + members > events.size()) {
      section.fail("a group has events that are missing or in another group");
    }
    first_free = leader + members;
    if (members < 2) continue;
    groups.push_back({name == "{anon_group}" ? "" : name, events.subspan(leader, members)});
  }
  return groups;
}

}  // namespace branchline::perfdata
