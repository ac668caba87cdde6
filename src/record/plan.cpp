#include "record/plan.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "record/event_syntax.h"
#include "record/filter.h"
#include "record/hardware.h"
#include "record/host.h"
#include "record/hybrid.h"
#include "record/opener.h"
#include "record/owners.h"
#include "record/sampling.h"

namespace branchline::record {
namespace {

constexpr uint64_t kDefaultDataRing = 512 << 10;
constexpr uint64_t kDefaultAuxRing = 4 << 20;
constexpr uint32_t kLargestAuxSample = 60 << 10;  // a whole record has at most 64 KiB
constexpr uint64_t kTriggerPages = 5;

std::vector<int32_t> choose_cpus(const Settings& settings) {
  if (settings.per_thread) return {};
  const std::vector<int32_t> online = online_cpus();
  for (const int32_t cpu : settings.cpus) {
    if (!std::binary_search(online.begin(), online.end(), cpu)) {
      throw Error("this machine has no CPU {} online", cpu);
    }
  }
  return settings.cpus.empty() ? online : settings.cpus;
}

// Whether the command line's name for this event also stands for another.
bool has_twin(const Plan& plan, const Event& event) {
  return std::ranges::any_of(plan.events, [&](const Event& other) {
    return other.position == event.position && other.cpus != event.cpus;
  });
}

void drop_events_of_other_cpus(Plan& plan) {
  for (size_t index = plan.events.size(); plan.per_cpu() && index-- > 0;) {
    const Event& event = plan.events[index];
    if (std::ranges::any_of(plan.cpus, [&](int32_t cpu) { return event.runs_on(cpu); })) continue;
    if (!has_twin(plan, event)) throw Error("none of these CPUs has {}", event.name);
    plan.events.erase(plan.events.begin() + static_cast<ptrdiff_t>(index));
  }
}

bool acts_on_trace(const Event& event) {
  return event.attr.aux_sample_size != 0 || event.attr.aux_output ||
         aux_action(event.attr) != AuxAction::kNone;
}

void check_use_of_trace(const Plan& plan, const Event& event) {
  const AuxAction action = aux_action(event.attr);
  if (plan.hardware == nullptr && acts_on_trace(event)) {
    throw UsageError("'{}' acts on a trace, but there is no trace event", event.name);
  }
  if (action != AuxAction::kNone && (action == AuxAction::kStartPaused) != event.traces) {
    throw UsageError(
        "'{}': the trace event takes aux-action=start-paused, and others take pause "
        "or resume",
        event.name);
  }
  if (event.attr.aux_sample_size > (event.traces ? 0 : kLargestAuxSample)) {
    throw UsageError(
        "'{}': a sample of trace has at most {} bytes, and belongs to an ordinary "
        "event",
        event.name, kLargestAuxSample);
  }
  if (event.attr.aux_output && (event.attr.precise_ip == 0 || event.attr.aux_sample_size != 0)) {
    throw UsageError("'{}': aux-output needs the modifier p, and excludes samples of trace",
                     event.name);
  }
  if (!event.sink.empty() && event.pmu->name() != "cs_etm") {
    throw UsageError("'{}': only cs_etm takes a @sink", event.name);
  }
}

// A ring takes one trace, so a second is possible only on other CPUs.
void mark_traces(Plan& plan) {
  for (Event& event : plan.events) {
    const TraceHardware* hardware = event.pmu ? find_hardware(*event.pmu) : nullptr;
    if (hardware == nullptr) continue;
    for (const Event& other : plan.events) {
      if (other.traces && (hardware != plan.hardware || other.pmu->type() == event.pmu->type())) {
        throw UsageError("only one trace event can be recorded on a CPU");
      }
    }
    plan.hardware = hardware;
    event.traces = true;
  }
}

// Puts the trace events first, the first at the head of a group with the events that act on it.
void find_trace(Plan& plan) {
  mark_traces(plan);
  std::vector<size_t> trace_groups;
  for (const Event& event : plan.events) {
    if (event.traces) trace_groups.push_back(event.group);
  }
  for (Event& event : plan.events) {
    if (!event.traces && !event.terms.contains("aux-sample-size")) {
      event.attr.aux_sample_size = plan.settings.aux_sample_size;
    }
    check_use_of_trace(plan, event);
    if (acts_on_trace(event)) event.group = trace_groups[0];
  }
  std::ranges::stable_sort(plan.events, {}, [&](const Event& event) {
    return std::pair(std::ranges::find(trace_groups, event.group) - trace_groups.begin(),
                     !event.traces);
  });
  if (plan.hardware == nullptr || plan.per_cpu()) return;
  for (const Event& event : plan.group_at(0)) {
    if (event.general_name.empty()) continue;
    throw UsageError("with --per-thread, a trace's group takes one kind of core, as in {}",
                     event.name);
  }
}

// A --filter is for those events of its -e that take one.
void resolve_event_filters(Plan& plan) {
  const auto takes_filter = [](const Event& one) { return one.traces || !one.tracepoint.empty(); };
  for (Event& event : plan.events) {
    if (event.filter.empty() || takes_filter(event)) continue;
    if (std::ranges::none_of(plan.events, [&](const Event& other) {
          return takes_filter(other) && other.filter == event.filter;
        })) {
      throw UsageError("--filter must follow the -e of a trace event or a tracepoint");
    }
    event.filter.clear();
  }
  Event& trace = plan.trace();
  if (!trace.traces || trace.filter.empty()) return;
  for (Event& event : plan.events) {
    if (!event.traces && event.filter == trace.filter) event.filter.clear();
  }
  trace.filter = resolve_filters(trace.filter, *trace.pmu, plan.hardware->filters);
  if (plan.settings.log) plan.settings.log(fmt::format("Address filter: {}\n", trace.filter));
}

// A trace of branches has them all, whatever rate the kernel is given.
void check_rate(const Plan& plan) {
  const Settings& settings = plan.settings;
  if (plan.events.size() > 1 || !plan.hardware->traces_branches) return;
  if (settings.branch_filter != 0 || settings.lbr_call_chains) {
    throw UsageError(
        "branch stacks need an event to sample, as in -e cycles; '{}' gives them with --itrace=l",
        plan.trace().name);
  }
  if (settings.frequency != 0 || settings.period > 1) {
    throw UsageError("{} needs an event to sample, as in -e cpu-clock: '{}' traces every branch",
                     settings.frequency != 0 ? "--freq" : "--count", plan.events[0].name);
  }
}

void choose_aux_ring(Plan& plan) {
  const Settings& settings = plan.settings;
  uint64_t needed = 0;
  for (const Event& event : plan.events) {
    needed = std::max<uint64_t>(needed, event.attr.aux_sample_size);
  }
  if (needed != 0 && settings.snapshots) {
    throw UsageError("snapshots and samples of trace exclude each other");
  }
  if (needed == 0 && settings.aux_sample_size != 0) {
    throw UsageError("--aux-sample needs an event to sample on, as in -e '{{{},cycles:u}}'",
                     plan.trace().name);
  }
  plan.aux_mode = settings.times_calls() ? AuxMode::kFull
                  : settings.snapshots   ? AuxMode::kSnapshots
                  : needed != 0          ? AuxMode::kSamples
                                         : AuxMode::kFull;
  if (settings.snapshots) needed = settings.snapshots->size;
  // Drivers fill one part of the ring while we read another.
  const uint64_t least = plan.aux_mode == AuxMode::kFull ? 2 : plan.hardware->least_pages;
  if (plan.rings.aux == 0) {
    const uint64_t bytes = needed != 0 ? needed : kDefaultAuxRing;
    plan.rings.aux = std::max(least, std::bit_ceil((bytes + page_size() - 1) / page_size()));
  }
  if (needed > plan.rings.aux * page_size()) {
    throw UsageError("{} bytes of trace do not fit in an AUX ring of {}", needed,
                     plan.rings.aux * page_size());
  }
  if (plan.rings.aux < least) {
    throw UsageError("this trace needs an AUX ring of at least {} pages", least);
  }
}

void configure_trace(Plan& plan, Warnings& warnings) {
  if (plan.settings.clock) {
    throw UsageError("--clockid would leave trace without times, and JIT code does not need it");
  }
  check_rate(plan);
  choose_aux_ring(plan);
  for (Event& event : plan.events) {
    if (event.traces && plan.per_cpu()) event.attr.sample_type |= PERF_SAMPLE_CPU;
  }
  plan.hardware->configure(plan, warnings);
  if (plan.trace().attr.sample_period == 0) plan.trace().attr.sample_period = 1;
}

// One event reports maps and threads. It is a dummy if it must run where or while others do not.
Event& choose_tracker(Plan& plan) {
  const Settings& settings = plan.settings;
  const bool stands_apart = settings.is_cpu_wide() || settings.delay != 0 || is_hybrid();
  if (plan.hardware == nullptr && !stands_apart) return plan.events.front();
  Event& tracker = plan.hardware != nullptr ? plan.events.back() : plan.add(dummy_event());
  if (stands_apart && (settings.delay == 0 || !settings.follows_command())) {
    tracker.immediate = true;
  }
  // A program may map its code while it runs on a CPU that is not recorded.
  tracker.system_wide = !settings.cpus.empty();
  return tracker;
}

void add_tracking(Plan& plan) {
  const Settings& settings = plan.settings;
  plan.text_pokes = (plan.text_pokes || settings.kcore) && may_record_cpus();
  Attr& attr = choose_tracker(plan).attr;
  attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
  attr.mmap_data = settings.data_addresses;
  attr.build_id = settings.build_ids;
  attr.bpf_event = settings.bpf_events;
  attr.context_switch = plan.switch_records;
  attr.ksymbol = !plan.text_pokes;
  if (!plan.text_pokes) return;
  Event& patches = plan.add(dummy_event());
  patches.system_wide = patches.immediate = true;
  patches.attr.sample_type = PERF_SAMPLE_TIME;
  patches.attr.text_poke = patches.attr.ksymbol = 1;
}

// A group starts with its leader, which alone may be pinned or exclusive.
void set_leaders(Plan& plan) {
  const Settings& settings = plan.settings;
  for (size_t index = 0; index < plan.events.size(); ++index) {
    Event& event = plan.events[index];
    if (!plan.leads(index)) event.attr.pinned = event.attr.exclusive = 0;
    event.attr.disabled = plan.leads(index) && !event.immediate;
    event.attr.enable_on_exec = event.attr.disabled && settings.follows_command() &&
                                (settings.delay == 0 || event.attr.task);
  }
}

size_t unused_group(const Plan& plan) {
  return std::ranges::max_element(plan.events, {}, &Event::group)->group + 1;
}

}  // namespace

Event& Plan::add(Event event) {
  event.group = events.empty() ? 0 : unused_group(*this);
  return events.emplace_back(std::move(event));
}

std::span<Event> Plan::group_at(size_t first) {
  size_t end = first + 1;
  while (end < events.size() && !leads(end)) ++end;
  return std::span(events).subspan(first, end - first);
}

bool Plan::leads(size_t index) const {
  return index == 0 || events[index - 1].group != events[index].group;
}

bool Plan::records_kernel() const {
  return std::any_of(events.begin(), events.end(), [](const Event& event) {
    return !event.helper && !event.attr.exclude_kernel;
  });
}

bool Plan::break_group(size_t index) {
  if (leads(index) || !events[index].weak || acts_on_trace(events[index])) return false;
  while (!leads(index)) --index;
  const std::span<Event> group = group_at(index);
  const Attr sampler = group[group[0].traces ? 1 : 0].attr;
  for (Event& event : group) {
    event.attr.read_format &= ~uint64_t{PERF_FORMAT_GROUP};
    if (event.traces || acts_on_trace(event)) continue;
    event.group = unused_group(*this);
    if (event.attr.sample_period != 0) continue;
    event.attr.sample_period = sampler.sample_period;  // it only counted
    event.attr.freq = sampler.freq;
  }
  std::ranges::stable_partition(group,
                                [&](const Event& one) { return one.traces || acts_on_trace(one); });
  set_leaders(*this);
  return true;
}

bool Plan::leave_to_other_cores(size_t index) {
  Event& event = events[index];
  if (event.general_name.empty()) return false;
  // Arm's drivers before Linux 6.6 cannot be named in the attr, and find their own events.
  if (!has_twin(*this, event)) return move_to_any_core(event);
  events.erase(events.begin() + static_cast<ptrdiff_t>(index));
  set_leaders(*this);
  return true;
}

uint64_t default_ring_bytes() {
  return kDefaultDataRing + kDefaultAuxRing + (1 + std::bit_ceil(kTriggerPages)) * page_size();
}

Plan make_plan(const Settings& settings, Warnings& warnings) {
  Plan plan{.settings = settings,
            .events = parse_events(settings.events),
            .cpus = choose_cpus(settings),
            .rings = settings.rings,
            .spare_pages = settings.snapshots ? kTriggerPages : 0,
            .switch_records = settings.switch_events.value_or(false)};
  if (plan.events.empty()) throw UsageError("there is no event to record");
  if (plan.rings.data == 0) plan.rings.data = kDefaultDataRing / page_size();
  assign_cgroups(plan.events, settings.cgroups);
  drop_events_of_other_cpus(plan);
  find_trace(plan);
  resolve_event_filters(plan);
  if (plan.hardware != nullptr) {
    configure_trace(plan, warnings);
  } else if (settings.snapshots && (!settings.flight || settings.times_calls())) {
    throw UsageError("snapshots need a trace event (see 'branchline list')");
  } else if (plan.rings.aux != 0) {
    throw UsageError("-m: an AUX ring needs a trace event (see 'branchline list')");
  }
  add_tracking(plan);
  configure_sampling(plan, warnings);
  set_leaders(plan);
  return plan;
}

}  // namespace branchline::record
