#include "record/plan.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "record/filter.h"
#include "record/hardware.h"
#include "record/host.h"

namespace branchline::record {
namespace {

constexpr uint64_t kDefaultFrequency = 4000;
constexpr uint64_t kDefaultDataRing = 512 << 10;
constexpr uint64_t kDefaultAuxRing = 4 << 20;
constexpr uint32_t kLargestAuxSample = 60 << 10;  // a whole record has at most 64 KiB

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
  if (!event.sink.empty() && event.pmu->name() != "cs_etm") {
    throw UsageError("'{}': only cs_etm takes a @sink", event.name);
  }
}

// Puts the trace event first, at the head of a group with the events that act on it.
void find_trace(Plan& plan) {
  std::optional<size_t> group;
  for (Event& event : plan.events) {
    const TraceHardware* hardware = event.pmu ? find_hardware(*event.pmu) : nullptr;
    if (hardware == nullptr) continue;
    if (group) throw UsageError("only one trace event can be recorded");
    plan.hardware = hardware;
    event.traces = true;
    group = event.group;
  }
  for (Event& event : plan.events) {
    if (!event.traces && !event.terms.contains("aux-sample-size")) {
      event.attr.aux_sample_size = plan.settings.aux_sample_size;
    }
    check_use_of_trace(plan, event);
    if (acts_on_trace(event)) event.group = *group;
  }
  const auto rank = [&](const Event& event) {
    return event.traces ? 0 : event.group == group ? 1 : 2;
  };
  std::vector<Event> ordered;
  for (const int wanted : {0, 1, 2}) {
    std::copy_if(plan.events.begin(), plan.events.end(), std::back_inserter(ordered),
                 [&](const Event& event) { return rank(event) == wanted; });
  }
  plan.events = std::move(ordered);
  for (const Event& event : plan.events) {
    if (!event.filter.empty() && (!group || event.filter != plan.trace().filter)) {
      throw UsageError("--filter must follow the -e of a trace event");
    }
  }
}

// A trace of branches has them all, whatever rate the kernel is given.
void check_rate(const Plan& plan) {
  const Settings& settings = plan.settings;
  if (plan.events.size() > 1 || !plan.hardware->traces_branches) return;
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
  plan.aux_mode = settings.snapshots ? AuxMode::kSnapshots
                  : needed != 0      ? AuxMode::kSamples
                                     : AuxMode::kFull;
  if (settings.snapshots) needed = settings.snapshots->size;
  if (plan.rings.aux == 0) {
    const uint64_t bytes = needed != 0 ? needed : kDefaultAuxRing;
    plan.rings.aux = std::bit_ceil((bytes + page_size() - 1) / page_size());
  }
  if (needed > plan.rings.aux * page_size()) {
    throw UsageError("{} bytes of trace do not fit in an AUX ring of {}", needed,
                     plan.rings.aux * page_size());
  }
  // Drivers fill one part of the ring while we read another.
  if (plan.aux_mode == AuxMode::kFull && plan.rings.aux < 2) {
    throw UsageError("a full trace needs an AUX ring of at least 2 pages");
  }
}

// One event reports maps and threads. It is a dummy if it must run while the others do not.
size_t choose_tracker(Plan& plan) {
  const Settings& settings = plan.settings;
  if (plan.hardware == nullptr && !settings.is_cpu_wide() && settings.delay == 0) return 0;
  if (plan.hardware == nullptr) plan.add(dummy_event(false));
  const auto last_helper = std::find_if(plan.events.rbegin(), plan.events.rend(),
                                        [](const Event& event) { return !event.attr.text_poke; });
  if (settings.is_cpu_wide() || (settings.delay != 0 && settings.attaches())) {
    last_helper->immediate = true;
  }
  return plan.events.rend() - last_helper - 1;
}

void set_period(Event& event, const Settings& settings, Warnings& warnings) {
  perf_event_attr& attr = event.attr;
  const bool has_own = event.terms.contains("period") || event.terms.contains("freq");
  if (!has_own && (attr.sample_period == 0 || settings.frequency != 0 || settings.period != 0)) {
    attr.freq = settings.period == 0;
    attr.sample_period = settings.period != 0      ? settings.period
                         : settings.frequency != 0 ? settings.frequency
                                                   : kDefaultFrequency;
  }
  if (!attr.freq) return;
  attr.sample_type |= PERF_SAMPLE_PERIOD;
  const uint64_t most = perf_setting("max_sample_rate");
  if (most != 0 && attr.sample_freq > most) {
    warnings.add(
        fmt::format("sampling at {} Hz, not {}: kernel.perf_event_max_sample_rate allows "
                    "no more",
                    most, attr.sample_freq));
    attr.sample_freq = most;
  }
}

void set_sampling(Event& event, const Plan& plan) {
  const Settings& settings = plan.settings;
  perf_event_attr& attr = event.attr;
  attr.sample_id_all = 1;
  attr.use_clockid = settings.clock.has_value();
  attr.clockid = settings.clock.value_or(0);
  attr.inherit = plan.per_cpu() && !settings.no_inherit && settings.threads.empty();
  attr.read_format = PERF_FORMAT_ID | PERF_FORMAT_LOST;
  attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID;
  if (plan.per_cpu() || settings.timestamps) attr.sample_type |= PERF_SAMPLE_TIME;
  if (settings.is_cpu_wide() || settings.sample_cpu) attr.sample_type |= PERF_SAMPLE_CPU;
  if (attr.aux_sample_size != 0) attr.sample_type |= PERF_SAMPLE_AUX;
  const bool serves_trace = event.traces || (event.helper && plan.hardware != nullptr);
  if (settings.call_chains && !serves_trace) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
}

void set_tracking(perf_event_attr& attr, const Plan& plan) {
  attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
  attr.build_id = plan.settings.build_ids;
  attr.bpf_event = plan.settings.bpf_events;
  attr.context_switch = plan.switch_records;
  attr.ksymbol = !plan.events.back().attr.text_poke;
}

// IDENTIFIER has a fixed place in each record, so a reader finds it before it knows the layout.
void set_identifiers(Plan& plan) {
  if (plan.events.size() == 1) return;
  const bool alike = std::all_of(plan.events.begin(), plan.events.end(), [&](const Event& event) {
    return event.attr.sample_type == plan.events[0].attr.sample_type;
  });
  for (Event& event : plan.events) {
    event.attr.sample_type |=
        alike && plan.hardware == nullptr ? PERF_SAMPLE_ID : PERF_SAMPLE_IDENTIFIER;
  }
}

}  // namespace

Event& Plan::add(Event event) {
  for (const Event& other : events) event.group = std::max(event.group, other.group + 1);
  return events.emplace_back(std::move(event));
}

bool Plan::records_kernel() const {
  return std::any_of(events.begin(), events.end(), [](const Event& event) {
    return !event.helper && !event.attr.exclude_kernel;
  });
}

Plan make_plan(const Settings& settings, Warnings& warnings) {
  Plan plan{.settings = settings,
            .events = parse_events(settings.events),
            .cpus = choose_cpus(settings),
            .rings = settings.rings,
            .switch_records = settings.switch_events.value_or(false)};
  if (plan.rings.data == 0) plan.rings.data = kDefaultDataRing / page_size();
  find_trace(plan);
  if (plan.hardware != nullptr) {
    if (settings.clock) {
      throw UsageError("--clockid would leave trace without times, and JIT code does not need it");
    }
    check_rate(plan);
    choose_aux_ring(plan);
    Event& trace = plan.trace();
    if (!trace.filter.empty()) {
      trace.filter = resolve_filters(trace.filter, *trace.pmu);
      if (settings.log) settings.log(fmt::format("Address filter: {}\n", trace.filter));
    }
    if (plan.per_cpu()) trace.attr.sample_type |= PERF_SAMPLE_CPU;
    plan.hardware->configure(plan, warnings);
    if (plan.trace().attr.sample_period == 0) plan.trace().attr.sample_period = 1;
  } else if (settings.snapshots) {
    throw UsageError("snapshots need a trace event (see 'branchline list')");
  } else if (plan.rings.aux != 0) {
    throw UsageError("-m: an AUX ring needs a trace event (see 'branchline list')");
  }

  const size_t tracker = choose_tracker(plan);
  set_tracking(plan.events[tracker].attr, plan);
  for (size_t index = 0; index < plan.events.size(); ++index) {
    Event& event = plan.events[index];
    set_period(event, settings, warnings);
    set_sampling(event, plan);
    const bool leads = index == 0 || plan.events[index - 1].group != event.group;
    event.attr.disabled = leads && !event.immediate;
    event.attr.enable_on_exec = event.attr.disabled && settings.follows_command() &&
                                (settings.delay == 0 || index == tracker);
  }
  set_identifiers(plan);
  return plan;
}

}  // namespace branchline::record
