// Intel Processor Trace and Branch Trace Store.

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "record/hardware.h"
#include "record/host.h"
#include "record/opener.h"

namespace branchline::record {
namespace {

using Switches = perfdata::IntelPtInfo::Switches;

// A bit for each value that a term can have, besides 0, if the processor has the feature.
uint64_t allowed_values(const Pmu& pmu, const char* feature, const char* values) {
  if (pmu.number(fmt::format("caps/{}", feature), 16) == 0) return 0;
  return pmu.number(fmt::format("caps/{}", values), 16).value_or(0);
}

// 3 if it is allowed, or else the nearest below, or else the nearest above.
uint64_t usual_period(uint64_t allowed) {
  const uint64_t up_to_three = allowed & 0xf;
  return up_to_three != 0 ? std::bit_width(up_to_three) - 1 : std::countr_zero(allowed);
}

void check_term(const Event& trace, const char* term, uint64_t allowed) {
  allowed |= 1;
  const uint64_t value = trace.pmu->field(term).get(trace.attr);
  if (value < 64 && (allowed >> value & 1) != 0) return;
  std::string values = "0";
  for (int other = 1; other < 64; ++other) {
    if ((allowed >> other & 1) != 0) append(values, ", {}", other);
  }
  throw UsageError("{}={}: this processor allows {}", term, value, values);
}

void set_terms(Event& trace, AuxMode mode) {
  const Pmu& pmu = *trace.pmu;
  const uint64_t mtc_periods = allowed_values(pmu, "mtc", "mtc_periods");
  const uint64_t psb_periods = allowed_values(pmu, "psb_cyc", "psb_periods");
  trace.set_default("tsc", 1);
  trace.set_default("branch", 1);
  pmu.field("pt").set(trace.attr, 1);  // without it the kernel ignores `branch`
  if (mtc_periods != 0) {
    trace.set_default("mtc", 1);
    trace.set_default("mtc_period", usual_period(mtc_periods));
  }
  // A sample is short, and is of no use without a sync point.
  if (mtc_periods != 0 && psb_periods != 0 && mode != AuxMode::kSamples) {
    trace.set_default("psb_period", usual_period(psb_periods));
  }
  check_term(trace, "cyc_thresh", allowed_values(pmu, "psb_cyc", "cycle_thresholds"));
  check_term(trace, "mtc_period", mtc_periods);
  check_term(trace, "psb_period", psb_periods);
}

void check_sync_points(const Plan& plan, Warnings& warnings) {
  const Event& trace = plan.trace();
  if (plan.aux_mode == AuxMode::kFull || trace.pmu->number("caps/topa_multiple_entries", 16) != 1) {
    return;
  }
  uint64_t shortest = plan.rings.aux * page_size();
  if (const auto& snapshots = plan.settings.snapshots; snapshots && snapshots->size != 0) {
    shortest = snapshots->size;
  }
  for (const Event& event : plan.events) {
    if (const uint64_t size = event.attr.aux_sample_size) shortest = std::min(shortest, size);
  }
  const uint64_t apart = uint64_t{2048} << trace.pmu->field("psb_period").get(trace.attr);
  if (shortest <= apart) {
    warnings.add(
        fmt::format("{} bytes of trace may hold no sync point, as they are {} bytes apart: "
                    "take more, or lower psb_period",
                    shortest, apart));
  }
}

Event& add_system_wide_dummy(Plan& plan) {
  Event& event = plan.add(dummy_event(true));
  event.system_wide = event.immediate = true;
  event.attr.sample_type = PERF_SAMPLE_TIME;
  return event;
}

void configure_pt(Plan& plan, Warnings& warnings) {
  const Settings& settings = plan.settings;
  set_terms(plan.trace(), plan.aux_mode);
  check_sync_points(plan, warnings);
  // Only in this mode of KVM can the hardware leave guests out.
  plan.trace().attr.exclude_guest =
      read_text(sysfs_path("module/kvm_intel/parameters/pt_mode")) == "1";
  const perf_event_attr trace = plan.trace().attr;
  const bool timed = plan.trace().pmu->field("tsc").get(trace) != 0;

  // A CPU's trace does not say which thread ran. The times of the switches do.
  const bool needs_switches = timed && plan.per_cpu() && settings.switch_events.value_or(true);
  if (needs_switches) plan.switch_records = settings.is_cpu_wide() || !may_record_cpus();
  if (needs_switches && !plan.switch_records) {
    Event& switches = add_system_wide_dummy(plan);
    switches.attr.context_switch = 1;
    switches.attr.sample_type |= PERF_SAMPLE_CPU;
  } else if (!needs_switches && plan.per_cpu() && !trace.exclude_user) {
    warnings.add("without times and switches, threads cannot be told apart: add --per-thread");
  }

  Event& tracker = plan.add(dummy_event(true));
  tracker.immediate = needs_switches && plan.switch_records;
  // A program may map its code while it runs on a CPU that is not traced.
  tracker.system_wide = !settings.cpus.empty() && !trace.exclude_user;
  if (plan.per_cpu()) tracker.attr.sample_type |= PERF_SAMPLE_CPU;

  if (timed && !trace.exclude_kernel && may_record_cpus()) {
    Event& patches = add_system_wide_dummy(plan);
    patches.attr.text_poke = patches.attr.ksymbol = 1;
  }
}

perfdata::Payload describe_pt(const Plan& plan, const perfdata::CounterClock& clock) {
  const Pmu& pmu = *plan.trace().pmu;
  perfdata::IntelPtInfo info{
      .pmu_type = pmu.type(),
      .clock = clock,
      .snapshots = plan.aux_mode == AuxMode::kSnapshots,
      .per_cpu = plan.per_cpu(),
      .tsc_mask = pmu.field("tsc").mask,
      .noretcomp_mask = pmu.field("noretcomp").mask,
      .mtc_mask = pmu.field("mtc").mask,
      .mtc_period_mask = pmu.field("mtc_period").mask,
      .cyc_mask = pmu.field("cyc").mask,
      .max_non_turbo_ratio = pmu.number("max_nonturbo_ratio", 10).value_or(0),
      .filter = plan.trace().filter,
      .has_event_trace = pmu.number("caps/event_trace", 16) == 1};
  for (const Event& event : plan.events) {
    if (!event.attr.context_switch || !plan.per_cpu()) continue;
    const bool cpu_wide = event.system_wide || plan.settings.is_cpu_wide();
    info.switches = cpu_wide ? Switches::kCpuWide : Switches::kPerThread;
  }
#if defined(__x86_64__)
  constexpr unsigned kTimeStampLeaf = 0x15;
  unsigned unused = 0;
  __get_cpuid(kTimeStampLeaf, &info.crystal_denominator, &info.crystal_numerator, &unused, &unused);
#endif
  return perfdata::auxtrace_info(info);
}

void configure_bts(Plan& plan, Warnings& /*warnings*/) {
  if (plan.per_cpu()) throw UsageError("intel_bts needs --per-thread, as its trace has no times");
  if (plan.aux_mode == AuxMode::kSamples) throw UsageError("intel_bts cannot be sampled");
  plan.add(dummy_event(true));
}

perfdata::Payload describe_bts(const Plan& plan, const perfdata::CounterClock& clock) {
  return perfdata::auxtrace_info(
      perfdata::AuxtraceType::kIntelBts,
      {plan.trace().pmu->type(), clock.shift, clock.multiplier, clock.zero, clock.has_zero,
       plan.aux_mode == AuxMode::kSnapshots});
}

}  // namespace

const TraceHardware kIntelPt{.pmu = "intel_pt",
                             .title = "Intel Processor Trace",
                             .traces_branches = true,
                             .record_size = 1,
                             .configure = configure_pt,
                             .describe = describe_pt};

const TraceHardware kIntelBts{.pmu = "intel_bts",
                              .title = "Intel Branch Trace Store",
                              .traces_branches = true,
                              .per_thread_only = true,
                              .record_size = 24,
                              .configure = configure_bts,
                              .describe = describe_bts};

}  // namespace branchline::record
