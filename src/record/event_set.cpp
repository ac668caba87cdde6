#include "record/event_set.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "base/error.h"
#include "record/host.h"

namespace branchline::record {
namespace {

void switch_event(const EventSet::Instance& instance, bool enabled) {
  ioctl(instance.descriptor.get(), enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

std::string ring_sizes(const RingSizes& pages) {
  const uint64_t kibibytes = page_size() >> 10;
  std::string text = fmt::format("{} KiB", pages.data * kibibytes);
  return pages.aux == 0 ? text : fmt::format("{} and {} KiB of trace", text, pages.aux * kibibytes);
}

std::string explain_mapping(const Plan& plan, int error) {
  if (error == EPERM) {
    return fmt::format(
        "{}. Ask for less with -m, raise either limit ('sysctl kernel.perf_event_mlock_kb=N', "
        "'ulimit -l N'), or lift both with 'sysctl kernel.perf_event_paranoid=-1'",
        describe_memory_limits());
  }
  const bool has_sinks = plan.trace().traces && plan.trace().pmu->name() == "cs_etm";
  return fmt::format("{}: ask for less with -m{}", std::strerror(error),
                     has_sinks ? ", or name a @sink that these CPUs can reach" : "");
}

}  // namespace

EventSet::EventSet(Plan& plan, const std::vector<int32_t>& threads, Opener& opener,
                   Warnings& warnings)
    : plan_(plan), trace_wanted_(plan.trace().attr.enable_on_exec) {
  int refusal = 0;
  for (;;) {
    // An attr depends on the size of its ring, so smaller rings need new events.
    open_all(threads, opener);
    try {
      map_rings();
      break;
    } catch (const Ring::Refused& refused) {
      refusal = refused.error;
      if ((refusal != EPERM && refusal != ENOMEM) || !shrink_rings()) {
        throw Error("cannot map rings of {}: {}", ring_sizes(plan.rings),
                    explain_mapping(plan, refusal));
      }
    }
    buffers_.clear();
    instances_.clear();
  }
  if (refusal != 0) {
    warnings.add(fmt::format("the rings were shrunk to {}: {}", ring_sizes(plan.rings),
                             refusal == EPERM ? describe_memory_limits() : "memory is short"));
  }
  apply_filter();
}

std::vector<EventTarget> EventSet::places_of(const Event& event,
                                             const std::vector<int32_t>& threads) const {
  std::vector<int32_t> cpus = event.system_wide ? online_cpus() : plan_.cpus;
  if (cpus.empty()) {
    cpus = {-1};
  } else if (const auto served = event.pmu ? event.pmu->cpus() : cpus; !served.empty()) {
    std::erase_if(
        cpus, [&](int32_t cpu) { return !std::binary_search(served.begin(), served.end(), cpu); });
    if (cpus.empty()) throw Error("none of these CPUs has {}", event.name);
  }
  std::vector<EventTarget> places;
  for (const int32_t cpu : cpus) {
    for (const int32_t thread : event.system_wide ? std::vector{-1} : threads) {
      places.push_back({thread, cpu});
    }
  }
  return places;
}

void EventSet::open_all(const std::vector<int32_t>& threads, Opener& opener) {
  if (plan_.aux_mode == AuxMode::kFull && plan_.trace().pmu->name() == "intel_pt") {
    // Sooner than the kernel's default of half full, for the fastest source of trace.
    plan_.trace().attr.aux_watermark =
        std::min<uint64_t>(plan_.rings.aux * page_size() / 4, 1U << 31);
  }
  std::map<std::pair<int32_t, int32_t>, int> leaders;  // of this group, by thread and CPU
  for (size_t index = 0; index < plan_.events.size(); ++index) {
    Event& event = plan_.events[index];
    const bool leads = index == 0 || plan_.events[index - 1].group != event.group;
    if (leads) leaders.clear();
    for (const EventTarget place : places_of(event, threads)) {
      const auto leader = leaders.find({place.thread, place.cpu});
      if (!leads && leader == leaders.end()) continue;
      Descriptor descriptor = opener.open(event, place, leads ? -1 : leader->second);
      if (!descriptor) continue;
      if (leads) leaders[{place.thread, place.cpu}] = descriptor.get();
      uint64_t id = 0;
      if (ioctl(descriptor.get(), PERF_EVENT_IOC_ID, &id) != 0) {
        throw system_error("cannot identify " + event.name);
      }
      instances_.push_back({index, place, std::move(descriptor), id});
    }
    if (instances_.empty()) throw Error("the process has ended");
  }
}

// The trace event comes first, so it is the one that gets each ring mapped.
void EventSet::map_rings() {
  std::map<std::pair<int32_t, int32_t>, const Instance*> owners;
  for (Instance& instance : instances_) {
    const EventTarget place = instance.place;
    const auto [owner, is_first] =
        owners.try_emplace({place.cpu == -1 ? place.thread : -1, place.cpu}, &instance);
    if (is_first) {
      const bool traces = plan_.events[instance.event].traces;
      const Ring::Layout layout{plan_.rings.data * page_size(),
                                traces ? plan_.rings.aux * page_size() : 0,
                                plan_.aux_mode != AuxMode::kFull};
      instance.buffer = buffers_.size();
      buffers_.push_back({place, std::make_unique<Ring>(instance.descriptor.get(), layout)});
    } else {
      instance.buffer = owner->second->buffer;
      if (ioctl(instance.descriptor.get(), PERF_EVENT_IOC_SET_OUTPUT,
                owner->second->descriptor.get()) != 0) {
        throw system_error("cannot share a ring with " + plan_.events[instance.event].name);
      }
    }
  }
}

// Halves the larger of the rings whose size is ours to choose.
bool EventSet::shrink_rings() {
  const Settings& settings = plan_.settings;
  RingSizes& rings = plan_.rings;
  const bool aux_is_needed =
      plan_.aux_mode == AuxMode::kSamples || (settings.snapshots && settings.snapshots->size != 0);
  const bool aux_can = settings.rings.aux == 0 && !aux_is_needed && rings.aux > 2;
  const bool data_can = settings.rings.data == 0 && rings.data > 1;
  if (!aux_can && !data_can) return false;
  (aux_can && (rings.aux > rings.data || !data_can) ? rings.aux : rings.data) /= 2;
  return true;
}

void EventSet::apply_filter() {
  const Event& trace = plan_.trace();
  if (trace.filter.empty()) return;
  for (const Instance& instance : instances_) {
    if (instance.event == 0 &&
        ioctl(instance.descriptor.get(), PERF_EVENT_IOC_SET_FILTER, trace.filter.c_str()) != 0) {
      throw system_error(fmt::format(
          "the kernel refuses the filter '{}'{}", trace.filter,
          instance.place.thread == -1 ? " (filters in files do not work with -a or -C)" : ""));
    }
  }
}

bool EventSet::set_enabled(bool enabled, std::string_view name) {
  bool found = false;
  for (const Instance& instance : instances_) {
    const Event& event = plan_.events[instance.event];
    if (name.empty() ? event.helper : event.name != name) continue;
    switch_event(instance, enabled);
    if (event.traces) trace_wanted_ = enabled;
    found = true;
  }
  return found;
}

void EventSet::enable_helpers() {
  for (const Instance& instance : instances_) {
    const Event& event = plan_.events[instance.event];
    if (event.helper && !event.attr.enable_on_exec) switch_event(instance, true);
  }
}

void EventSet::pause_trace() {
  for (const Instance& instance : instances_) {
    if (instance.event == 0) switch_event(instance, false);
  }
}

void EventSet::resume_trace(size_t buffer) {
  for (const Instance& instance : instances_) {
    if (instance.event != 0 || !trace_wanted_) break;
    if (instance.buffer == buffer) switch_event(instance, true);
  }
}

uint64_t EventSet::lost_records() const {
  uint64_t lost = 0;
  for (const Instance& instance : instances_) {
    struct {
      uint64_t value;
      uint64_t id;
      uint64_t lost;
    } counts{};
    if (read(instance.descriptor.get(), &counts, sizeof counts) == sizeof counts) {
      lost += counts.lost;
    }
  }
  return lost;
}

}  // namespace branchline::record
