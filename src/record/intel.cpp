// Intel Processor Trace and Branch Trace Store.

#include <bit>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "record/hardware.h"
#include "record/host.h"

namespace branchline::record {
namespace {

using Switches = perfdata::IntelPtInfo::Switches;

// A bit for each value that a term can have, if the processor has the feature.
uint64_t allowed_values(const Pmu& pmu, const char* feature, const char* values) {
  if (pmu.number(fmt::format("caps/{}", feature), 16) == 0) return 0;
  return pmu.number(fmt::format("caps/{}", values), 16).value_or(0);
}

// 3 if it is allowed, or else the nearest below, or else the nearest above.
uint64_t usual_period(uint64_t allowed) {
  const uint64_t up_to_three = allowed & 0xf;
  return up_to_three != 0 ? std::bit_width(up_to_three) - 1 : std::countr_zero(allowed);
}

void check_value(const Event& trace, const char* term, uint64_t allowed) {
  const uint64_t value = trace.term(term);
  if (value < 64 && (allowed >> value & 1) != 0) return;
  std::string values;
  for (int other = 0; other < 64; ++other) {
    if ((allowed >> other & 1) != 0) append(values, "{}{}", values.empty() ? "" : ", ", other);
  }
  throw UsageError("{}={}: this processor allows {}", term, value, values);
}

// The driver refuses each of these without a word of why.
void check_capabilities(const Event& trace) {
  constexpr std::pair<const char*, const char*> kNeeds[] = {
      {"cyc", "psb_cyc"},       {"mtc", "mtc"},
      {"ptw", "ptwrite"},       {"pwr_evt", "power_event_trace"},
      {"event", "event_trace"}, {"notnt", "tnt_disable"}};
  for (const auto& [term, capability] : kNeeds) {
    if (trace.term(term) != 0 && trace.pmu->number(fmt::format("caps/{}", capability), 16) == 0) {
      throw UsageError("{}: this processor lacks the capability {}", term, capability);
    }
  }
  if (trace.term("fup_on_ptw") != 0 && trace.term("ptw") == 0) {
    throw UsageError("fup_on_ptw needs ptw");
  }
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
  check_capabilities(trace);
  check_value(trace, "cyc_thresh", allowed_values(pmu, "psb_cyc", "cycle_thresholds") | 1);
  check_value(trace, "psb_period", psb_periods | 1);
  const bool needs_period = trace.term("mtc") != 0 && mtc_periods != 0;
  check_value(trace, "mtc_period", needs_period ? mtc_periods : mtc_periods | 1);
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
  const uint64_t apart = uint64_t{2048} << trace.term("psb_period");
  if (shortest <= apart) {
    warnings.add(
        fmt::format("{} bytes of trace may hold no sync point, as they are {} bytes apart: "
                    "take more, or lower psb_period",
                    shortest, apart));
  }
}

void configure_pt(Plan& plan, Warnings& warnings) {
  const Settings& settings = plan.settings;
  set_terms(plan.trace(), plan.aux_mode);
  check_sync_points(plan, warnings);
  // Only in this mode of KVM can the hardware leave guests out.
  plan.trace().attr.exclude_guest =
      read_text(sysfs_path("module/kvm_intel/parameters/pt_mode")) == "1";
  const Attr trace = plan.trace().attr;
  const bool timed = plan.trace().term("tsc") != 0;

  // A CPU's trace does not say which thread ran. The times of the switches do.
  const bool needs_switches = timed && plan.per_cpu() && settings.switch_events.value_or(true);
  if (needs_switches) {
    plan.switch_records = true;
  } else if (plan.per_cpu() && !trace.exclude_user) {
    warnings.add("without times and switches, threads cannot be told apart: add --per-thread");
  }

  Event& tracker = plan.add(dummy_event());
  tracker.immediate = needs_switches;
  if (plan.per_cpu()) tracker.attr.sample_type |= PERF_SAMPLE_CPU;
  plan.text_pokes = timed && !trace.exclude_kernel;
}

// TSC ticks for each tick of the crystal clock, as a fraction.
std::pair<uint32_t, uint32_t> crystal_ratio(const Pmu& pmu) {
  const std::string text = pmu.text("tsc_art_ratio");
  if (const auto parts = split(text, ':'); parts.size() == 2) {
    return {parse_unsigned(parts[0]).value_or(0), parse_unsigned(parts[1]).value_or(0)};
  }
  return {};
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
  if (plan.switch_records && plan.per_cpu()) {
    info.switches = plan.settings.is_cpu_wide() ? Switches::kCpuWide : Switches::kPerThread;
  }
  std::tie(info.crystal_numerator, info.crystal_denominator) = crystal_ratio(pmu);
  return perfdata::auxtrace_info(info);
}

void configure_bts(Plan& plan, Warnings& /*warnings*/) {
  if (plan.per_cpu()) throw UsageError("intel_bts needs --per-thread, as its trace has no times");
  if (plan.aux_mode == AuxMode::kSamples) throw UsageError("intel_bts cannot be sampled");
  plan.add(dummy_event()).attr.exclude_guest = 0;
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
                             .filters = TraceHardware::Filters::kRanges,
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
