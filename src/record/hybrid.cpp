#include "record/hybrid.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "record/hardware.h"

namespace branchline::record {
namespace {

std::vector<Pmu> core_pmus() {
  std::vector<Pmu> pmus = Pmu::all();
  std::erase_if(pmus, [](const Pmu& pmu) { return !pmu.is_core(); });
  return pmus;
}

}  // namespace

bool is_hybrid() { return core_pmus().size() > 1; }

bool counts_in_core(const Event& event) {
  const uint32_t type = event.attr.type;
  return !event.pmu &&
         (type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW);
}

void move_to_core(Event& event, const perf_event_attr& general, const Pmu& pmu) {
  const bool is_raw = general.type == PERF_TYPE_RAW;
  const bool names_pmu = !is_raw && is_hybrid();
  event.attr.type = is_raw ? pmu.type() : general.type;
  event.attr.config =
      general.config | (names_pmu ? uint64_t{pmu.type()} << PERF_PMU_TYPE_SHIFT : 0);
  event.cpus = pmu.cpus();
}

bool move_to_any_core(Event& event) {
  if (event.general_name.empty() || event.attr.type == event.pmu->type()) return false;
  event.attr.config &= PERF_HW_EVENT_MASK;
  event.name = std::exchange(event.general_name, {});
  event.pmu.reset();
  event.cpus.clear();
  return true;
}

std::vector<Event> on_each_kind_of_core(const Event& event, std::string_view name,
                                        std::string_view modifiers) {
  if (!counts_in_core(event) || !is_hybrid()) return {event};
  std::vector<Event> copies;
  for (const Pmu& pmu : core_pmus()) {
    Event& copy = copies.emplace_back(event);
    move_to_core(copy, event.attr, pmu);
    copy.pmu = pmu;
    copy.general_name = event.name;
    if (!event.terms.contains("name")) {
      copy.name = fmt::format("{}/{}/{}", pmu.name(), name, modifiers);
    }
  }
  return copies;
}

std::vector<Event> split_by_kind_of_core(const std::vector<Event>& group) {
  std::vector<std::vector<int32_t>> kinds;
  for (const Event& event : group) {
    // What acts on a trace must stay in its group. On any one CPU, only one kind is opened.
    if (event.cpus.empty() && event.pmu && find_hardware(*event.pmu) != nullptr) return group;
    if (!event.cpus.empty() && std::ranges::find(kinds, event.cpus) == kinds.end()) {
      kinds.push_back(event.cpus);
    }
  }
  if (kinds.size() < 2) return group;
  std::vector<Event> groups;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    for (const Event& event : group) {
      if (!event.cpus.empty() && event.cpus != kinds[kind]) continue;
      Event& copy = groups.emplace_back(event);
      copy.cpus = kinds[kind];
      copy.group = kind;
    }
  }
  return groups;
}

}  // namespace branchline::record
