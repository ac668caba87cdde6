#include "perf_compat/records/event_list.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "perf_compat/records/attr_text.h"
#include "perf_compat/records/tracepoints.h"
#include "perfdata/groups.h"

namespace branchline::perf_compat {
namespace {

using perfdata::Event;
using perfdata::EventGroup;

std::vector<EventGroup> groups_of(const perfdata::Recording& recording) {
  const auto& sections = recording.features().sections;
  const auto found = sections.find(perfdata::Feature::kGroupDesc);
  if (found == sections.end()) return {};
  return perfdata::read_groups(found->second.fields, recording.events());
}

void append_groups(std::string& out, const std::vector<Event>& events,
                   const std::vector<EventGroup>& groups) {
  auto group = groups.begin();
  for (size_t index = 0; index < events.size();) {
    if (group == groups.end() || group->members[0].index != index) {
      append(out, "{}\n", printable(events[index++].name));
      continue;
    }
    std::vector<std::string> names;
    for (const Event& member : group->members) names.push_back(printable(member.name));
    append(out, "{}{{{}}}\n", printable(group->name), fmt::join(names, ","));
    index += group++->members.size();
  }
}

void append_event(std::string& out, const Event& event, const EventDetails& details,
                  const Tracepoints& tracepoints) {
  std::string more;  // each part starts with ", "
  if (details.attrs) {
    append_attr(more, event.attr, ": ");
  } else if (details.rates) {
    append(more, ", sample_{}={}", event.attr.freq ? "freq" : "period", event.attr.sample_period);
  }
  if (details.fields && event.attr.type != PERF_TYPE_TRACEPOINT) {
    more += ", (not a tracepoint)";
  } else if (details.fields) {
    const std::string names = fmt::format("{}", fmt::join(tracepoints.field_names(event), ","));
    more += names.empty() ? ", (no trace field)" : ", trace_fields: " + printable(names);
  }
  if (!more.empty()) more[0] = ':';
  append(out, "{}{}\n", printable(event.name), more);
}

}  // namespace

std::string list_events(const perfdata::Recording& recording, const EventDetails& details) {
  std::string out;
  const std::vector<Event>& events = recording.events();
  if (details.groups) {
    append_groups(out, events, groups_of(recording));
  } else {
    const Tracepoints tracepoints(recording, {});
    for (const Event& event : events) append_event(out, event, details, tracepoints);
  }
  const auto is_tracepoint = [](const Event& one) { return one.attr.type == PERF_TYPE_TRACEPOINT; };
  if (!details.fields && std::ranges::any_of(events, is_tracepoint)) {
    out += "# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events\n";
  }
  return out;
}

}  // namespace branchline::perf_compat
