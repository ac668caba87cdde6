#include "record/header.h"

#include <utility>

#include "perfdata/preamble.h"
#include "record/host.h"
#include "record/tracepoints.h"

namespace branchline::record {
namespace {

using perfdata::Feature;
using perfdata::Payload;

// Each group of two or more, with its leader's position and its size.
void describe_groups(perfdata::Writer& writer, const std::vector<Event>& events) {
  uint32_t groups = 0;
  Payload entries;
  for (uint32_t leader = 0, end = 0; leader < events.size(); leader = end) {
    while (end < events.size() && events[end].group == events[leader].group) ++end;
    if (end - leader == 1) continue;
    entries.add_string("{anon_group}").add(leader, end - leader);
    ++groups;
  }
  if (groups == 0) return;
  writer.set_feature(Feature::kGroupDesc, Payload().add(groups).add_bytes(entries.bytes()));
}

// Readers of branch stacks learn from these how many branches the cores keep.
void describe_cores(perfdata::Writer& writer) {
  uint32_t count = 0;
  Payload others;
  for (const Pmu& pmu : Pmu::all()) {
    const std::vector<std::string> names = pmu.list("caps");
    if (!pmu.is_core() || names.empty()) continue;
    Payload capabilities;
    capabilities.add(static_cast<uint32_t>(names.size()));
    for (const std::string& name : names) {
      capabilities.add_string(name).add_string(pmu.text("caps/" + name));
    }
    if (pmu.name() == "cpu") {
      writer.set_feature(Feature::kCpuPmuCaps, capabilities);
    } else {
      others.add_bytes(capabilities.bytes()).add_string(pmu.name());
      ++count;
    }
  }
  if (count != 0) {
    writer.set_feature(Feature::kPmuCaps, Payload().add(count).add_bytes(others.bytes()));
  }
}

}  // namespace

std::vector<perfdata::IdIndexEntry> describe_recording(perfdata::Writer& writer, const Plan& plan,
                                                       const EventSet& events) {
  std::vector<perfdata::IdIndexEntry> index;
  std::vector<std::vector<uint64_t>> ids(plan.events.size());
  for (const EventSet::Instance& instance : events.instances()) {
    ids[instance.event].push_back(instance.id);
    index.push_back({instance.id, instance.buffer, instance.place.cpu, instance.place.thread});
  }
  for (size_t number = 0; number < plan.events.size(); ++number) {
    const Event& event = plan.events[number];
    writer.add_event(event.name, event.attr, std::move(ids[number]), event.attr.later_configs);
  }
  describe_groups(writer, plan.events);
  perfdata::describe_machine(writer, describe_host(), plan.settings.command_line);

  if (Payload formats = describe_tracepoints(plan.events); !formats.bytes().empty()) {
    writer.set_feature(Feature::kTracingData, std::move(formats));
  }
  if (plan.settings.branch_filter != 0) writer.set_feature(Feature::kBranchStack, {});
  if (plan.settings.branch_filter != 0 || plan.settings.lbr_call_chains) describe_cores(writer);
  return index;
}

}  // namespace branchline::record
