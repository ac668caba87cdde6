#include "record/event_set.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "perfdata/sample.h"
#include "record/host.h"
#include "record/refusals.h"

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

// Locked memory is one budget for all of a user's rings. This holds a part of it back.
class Reserve {
 public:
  explicit Reserve(uint64_t pages) {
    if (pages == 0) return;
    event_ = open_quietly(dummy_event().attr, {0, -1});
    if (event_) ring_.emplace(event_.get(), Ring::Layout{std::bit_ceil(pages) * page_size()});
  }

 private:
  Descriptor event_;
  std::optional<Ring> ring_;
};

}  // namespace

EventSet::EventSet(Plan& plan, const std::vector<int32_t>& threads, Opener& opener,
                   Warnings& warnings)
    : plan_(plan), trace_wanted_(plan.trace().attr.enable_on_exec) {
  int refusal = 0;
  for (;;) {
    // An attr depends on the size of its ring, so smaller rings need new events.
    open_adapting(threads, opener, warnings);
    try {
      const Reserve reserve(plan.spare_pages *
                            (plan.per_cpu() ? plan.cpus.size() : threads.size()));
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
  apply_filters();
}

std::vector<EventTarget> EventSet::places_of(const Event& event,
                                             const std::vector<int32_t>& threads) const {
  std::vector<int32_t> cpus = event.system_wide ? online_cpus() : plan_.cpus;
  if (cpus.empty()) cpus = {-1};
  std::erase_if(cpus, [&](int32_t cpu) { return !event.runs_on(cpu); });
  std::vector<EventTarget> places;
  for (const int32_t cpu : cpus) {
    for (const int32_t thread : event.system_wide ? std::vector{-1} : threads) {
      places.push_back({thread, cpu});
    }
  }
  return places;
}

// Some refusals change the list of events or their groups, and then all start again.
void EventSet::open_adapting(const std::vector<int32_t>& threads, Opener& opener,
                             Warnings& warnings) {
  if (plan_.aux_mode == AuxMode::kFull && plan_.trace().pmu->name() == "intel_pt") {
    // Sooner than the kernel's default of half full, for the fastest source of trace.
    plan_.trace().attr.aux_watermark =
        std::min<uint64_t>(plan_.rings.aux * page_size() / 4, 1U << 31);
  }
  std::map<size_t, std::string> lacking;  // by position
  Leaders leaders;
  for (size_t index = 0; index < plan_.events.size();) {
    try {
      open_event(index, threads, opener, leaders);
      ++index;
    } catch (const Opener::Refused& refused) {
      const Event event = plan_.events[index];
      if (refused.error == ENOENT && plan_.leave_to_other_cores(index)) {
        lacking.emplace(event.position, event.name);
      } else if (refused.error == EINVAL && plan_.break_group(index)) {
        warnings.add(fmt::format("the kernel refuses {} in its group, so each member stands alone",
                                 event.name));
      } else {
        throw;
      }
      instances_.clear();
      index = 0;
    }
  }
  for (const Event& event : plan_.events) {
    if (event.general_name.empty() || !lacking.contains(event.position)) continue;
    warnings.add(fmt::format("there is no {}, so those cores have no samples of {}",
                             lacking.at(event.position), event.general_name));
  }
}

void EventSet::open_event(size_t index, const std::vector<int32_t>& threads, Opener& opener,
                          Leaders& leaders) {
  Event& event = plan_.events[index];
  const bool leads = plan_.leads(index);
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

// The trace events come first, so they get the rings mapped. Only one PMU can write to an AUX ring.
void EventSet::map_rings() {
  std::map<std::pair<int32_t, int32_t>, const Instance*> owners;
  for (Instance& instance : instances_) {
    const EventTarget place = instance.place;
    const auto [owner, is_first] =
        owners.try_emplace({place.cpu == -1 ? place.thread : -1, place.cpu}, &instance);
    const bool traces = plan_.events[instance.event].traces;
    if (is_first || (traces && owner->second->event != instance.event)) {
      const Ring::Layout layout{
          plan_.rings.data * page_size(), traces ? plan_.rings.aux * page_size() : 0,
          plan_.aux_mode != AuxMode::kFull, plan_.events[instance.event].attr.write_backward != 0};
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

// Halves the larger of the rings whose size is ours to choose. Beside a trace there are few
// records, so their ring gives way first.
bool EventSet::shrink_rings() {
  const Settings& settings = plan_.settings;
  RingSizes& rings = plan_.rings;
  const bool aux_is_needed =
      plan_.aux_mode == AuxMode::kSamples || (settings.snapshots && settings.snapshots->size != 0);
  const bool aux_can = settings.rings.aux == 0 && !aux_is_needed && rings.aux > 2;
  const bool data_can = settings.rings.data == 0 && rings.data > 1;
  if (!aux_can && !data_can) return false;
  constexpr uint64_t kAmpleForRecords = 256 << 10;
  const bool data_is_ample = rings.data * page_size() > kAmpleForRecords;
  const bool data_first = data_can && (data_is_ample || rings.data >= rings.aux);
  (aux_can && !data_first ? rings.aux : rings.data) /= 2;
  return true;
}

void EventSet::apply_filters() {
  for (const Instance& instance : instances_) {
    const Event& event = plan_.events[instance.event];
    if (event.filter.empty() ||
        ioctl(instance.descriptor.get(), PERF_EVENT_IOC_SET_FILTER, event.filter.c_str()) == 0) {
      continue;
    }
    const bool lacks_thread = event.traces && instance.place.thread == -1;
    throw system_error(
        fmt::format("the kernel refuses the filter '{}' for {}{}", event.filter, event.name,
                    lacks_thread ? " (filters in files do not work with -a or -C)" : ""));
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
    if (plan_.events[instance.event].traces) switch_event(instance, false);
  }
}

void EventSet::resume_trace(size_t buffer) {
  if (!trace_wanted_) return;
  for (const Instance& instance : instances_) {
    if (instance.buffer == buffer && plan_.events[instance.event].traces) {
      switch_event(instance, true);
    }
  }
}

uint64_t EventSet::lost_records() const {
  uint64_t lost = 0;
  constexpr size_t kWordsForEach = 3;
  std::vector<uint64_t> words(1 + kWordsForEach * plan_.events.size());  // a whole group may answer
  for (const Instance& instance : instances_) {
    if (read(instance.descriptor.get(), words.data(), words.size() * sizeof words[0]) <= 0)
      continue;
    const uint64_t format = plan_.events[instance.event].attr.read_format;
    for (const auto& counter : perfdata::read_counters(words, format).values) {
      if (counter.id == instance.id) lost += counter.lost;
    }
  }
  return lost;
}

}  // namespace branchline::record
