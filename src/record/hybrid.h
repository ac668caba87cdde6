#pragma once

#include <string_view>
#include <vector>

#include "record/event.h"

// Processors with several kinds of core, each of which has a PMU of its own: Intel's cpu_core and
// cpu_atom, and Arm's big and little cores.
namespace branchline::record {

bool is_hybrid();

// Whether it is a hardware, cache or raw event, whose attr names no PMU.
bool counts_in_core(const Event& event);

// Makes `event` count what such an attr does, on the cores of one PMU.
void move_to_core(Event& event, const perf_event_attr& general, const Pmu& pmu);
// Undoes the choice of on_each_kind_of_core(). False if the event is not of its making.
bool move_to_any_core(Event& event);

// A copy of such an event for each kind of core. Any other stays as it is.
std::vector<Event> on_each_kind_of_core(const Event& event, std::string_view name,
                                        std::string_view modifiers);

// The kernel takes no group with events of two kinds of core. This makes one for each, numbered
// from 0, and gives each a copy of the events that all cores have.
std::vector<Event> split_by_kind_of_core(const std::vector<Event>& group);

}  // namespace branchline::record
