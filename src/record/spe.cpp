// Arm's Statistical Profiling Extension. Each kind of core has a PMU of its own.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "record/hardware.h"
#include "record/host.h"

namespace branchline::record {
namespace {

void configure_event(Event& trace, const Plan& plan) {
  constexpr uint64_t kSafeInterval = 4096;
  if (trace.attr.freq) throw UsageError("'{}' takes a period, not a frequency", trace.name);
  if (trace.attr.sample_period == 0) {
    trace.attr.sample_period =
        plan.settings.period != 0
            ? plan.settings.period
            : trace.pmu->number("caps/min_interval", 10).value_or(kSafeInterval);
  }
  trace.terms.insert("period");  // -F is for the other events
  if (const auto allowed = trace.pmu->number("caps/event_filter", 16)) {
    for (const char* term : {"event_filter", "inv_event_filter"}) {
      if ((trace.term(term) & ~*allowed) == 0) continue;
      throw UsageError("{}={:#x}: {} filters only by the bits {:#x}", term, trace.term(term),
                       trace.pmu->name(), *allowed);
    }
  }
  // Readers copy this attr for the samples that they make from the trace.
  trace.attr.sample_type |= PERF_SAMPLE_DATA_SRC;
  if (trace.term("pa_enable") != 0) trace.attr.sample_type |= PERF_SAMPLE_PHYS_ADDR;
  if (plan.per_cpu()) trace.set_default("ts_enable", 1);
}

void configure_spe(Plan& plan, Warnings& /*warnings*/) {
  if (plan.settings.frequency != 0 && std::ranges::all_of(plan.events, &Event::traces)) {
    throw UsageError("'{}' takes a period (-c), not a frequency", plan.trace().name);
  }
  for (Event& event : plan.events) {
    if (event.traces) configure_event(event, plan);
  }
  Event& tracker = plan.add(dummy_event());
  tracker.attr.exclude_guest = 0;
  if (!plan.per_cpu()) return;
  tracker.attr.sample_type = PERF_SAMPLE_CPU;
  plan.switch_records = plan.settings.switch_events.value_or(true);
}

const Pmu* pmu_on(const Plan& plan, int32_t cpu) {
  for (const Event& event : plan.events) {
    if (event.traces && event.runs_on(cpu)) return &*event.pmu;
  }
  return nullptr;
}

// The meaning of a sample's data source depends on the core. Version 1, which every perf reads,
// leaves readers to go by the first CPU; version 2 describes each.
perfdata::Payload describe_spe(const Plan& plan, const perfdata::CounterClock& /*clock*/) {
  constexpr uint64_t kVersion = 2;
  constexpr uint64_t kHeaderWords = 4;
  constexpr uint64_t kMagic = 0x1010101010101010;
  constexpr uint64_t kValues = 4;
  const uint32_t type = plan.trace().pmu->type();
  std::vector<uint64_t> words = {kVersion, kHeaderWords, type, 0};
  bool alike = true;
  for (const int32_t cpu : plan.per_cpu() ? plan.cpus : online_cpus()) {
    const Pmu* pmu = pmu_on(plan, cpu);
    if (pmu == nullptr) continue;
    alike = alike && arm_core_id(cpu) == arm_core_id(0);
    words.insert(words.end(), {kMagic, static_cast<uint64_t>(cpu), kValues,
                               parse_unsigned(arm_core_id(cpu), 16).value_or(0), pmu->type(),
                               pmu->number("caps/min_interval", 10).value_or(0),
                               pmu->number("caps/event_filter", 16).value_or(0)});
    ++words[kHeaderWords - 1];
  }
  if (alike) words = {type, plan.per_cpu()};
  return perfdata::auxtrace_info(perfdata::AuxtraceType::kArmSpe, words);
}

}  // namespace

const TraceHardware kArmSpe{.pmu = "arm_spe",
                            .title = "Arm Statistical Profiling Extension",
                            .record_size = 1,
                            .least_pages = 2,
                            .configure = configure_spe,
                            .describe = describe_spe};

}  // namespace branchline::record
