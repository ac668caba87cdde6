// Arm CoreSight and the Statistical Profiling Extension.

#include "base/error.h"
#include "base/text.h"
#include "record/hardware.h"
#include "record/host.h"

namespace branchline::record {
namespace {

uint64_t bits(uint64_t word, int lowest, int count) { return word >> lowest & ((1U << count) - 1); }

// The registers of one CPU's trace unit, which the driver shows in the folder cs_etm/cpuN.
class TraceUnit {
 public:
  TraceUnit(const Pmu& pmu, int32_t cpu) : pmu_(pmu), cpu_(cpu) {}

  bool is_etm4() const { return find("trcidr/trcidr0").has_value(); }
  bool exists() const { return is_etm4() || find("mgmt/etmidr"); }
  bool is_ete() const { return bits(find("mgmt/trcdevarch").value_or(0), 0, 16) == 0x5a13; }

  uint64_t get(const char* name) const {
    if (const auto value = find(name)) return *value;
    throw Error("cannot read the register {} of CPU {}'s trace unit", name, cpu_);
  }

 private:
  std::optional<uint64_t> find(const char* name) const {
    return pmu_.number(fmt::format("cpu{}/{}", cpu_, name), 16);
  }

  const Pmu& pmu_;
  int32_t cpu_;
};

// The bits of the event's config, which are those of ETMv3's control register.
constexpr uint64_t kContextIdEl1 = 1 << 14;
constexpr uint64_t kContextIdEl2 = 1 << 15;

void set_sink(Event& trace) {
  if (trace.sink.empty()) return;
  const auto id = trace.pmu->number("sinks/" + trace.sink, 16);
  if (!id) {
    std::string known;
    for (const std::string& sink : trace.pmu->list("sinks")) known += " " + sink;
    throw Error("there is no sink named {}; this machine has:{}", trace.sink,
                known.empty() ? " none" : known);
  }
  trace.attr.config2 |= *id & UINT32_MAX;
}

// Several threads and CPUs share a sink, so the trace must say which ran, and when.
void add_context_and_time(Event& trace, const TraceUnit& unit, int32_t cpu) {
  constexpr uint64_t kFourBytes = 4;
  if ((trace.attr.config & (kContextIdEl1 | kContextIdEl2)) == 0) trace.set_default("contextid", 1);
  trace.set_default("timestamp", 1);

  const auto require = [&](bool wanted, bool supported, const char* term) {
    if (!wanted || supported) return;
    throw Error("CPU {0}'s trace unit cannot do {1}: use --per-thread, or set {1}=0", cpu, term);
  };
  const bool timed = trace.pmu->field("timestamp").get(trace.attr) != 0;
  if (!unit.is_etm4()) {
    require(timed, bits(unit.get("mgmt/etmccer"), 22, 1) != 0, "timestamp");
    return;
  }
  const uint64_t sizes = unit.get("trcidr/trcidr2");
  require((trace.attr.config & kContextIdEl1) != 0, bits(sizes, 5, 5) == kFourBytes, "contextid");
  require((trace.attr.config & kContextIdEl2) != 0,
          bits(sizes, 10, 5) >= kFourBytes && bits(sizes, 29, 2) != 0, "contextid");
  require(timed, bits(unit.get("trcidr/trcidr0"), 24, 5) != 0, "timestamp");
}

void configure_coresight(Plan& plan, Warnings& /*warnings*/) {
  Event& trace = plan.trace();
  set_sink(trace);
  for (const int32_t cpu : plan.cpus) {
    const TraceUnit unit(*trace.pmu, cpu);
    if (!unit.exists()) throw Error("CPU {} has no trace unit: choose others with -C", cpu);
    add_context_and_time(trace, unit, cpu);
  }
  plan.switch_records = plan.settings.switch_events.value_or(true);
  plan.add(dummy_event(true));
}

perfdata::CoreSightUnit describe_unit(const TraceUnit& unit, uint32_t cpu) {
  using Kind = perfdata::CoreSightUnit::Kind;
  const uint64_t trace_id = 0x10 + 2 * cpu;  // later kernels prefer this too, or say otherwise
  if (!unit.is_etm4()) {
    return {Kind::kEtm3, cpu, trace_id, {unit.get("mgmt/etmccer"), unit.get("mgmt/etmidr")}};
  }
  std::vector<uint64_t> registers = {unit.get("trcidr/trcidr0"), unit.get("trcidr/trcidr1"),
                                     unit.get("trcidr/trcidr2"), unit.get("trcidr/trcidr8"),
                                     unit.get("mgmt/trcauthstatus")};
  if (unit.is_ete()) registers.push_back(unit.get("mgmt/trcdevarch"));
  return {unit.is_ete() ? Kind::kEte : Kind::kEtm4, cpu, trace_id, registers};
}

perfdata::Payload describe_coresight(const Plan& plan, const perfdata::CounterClock& /*clock*/) {
  const Pmu& pmu = *plan.trace().pmu;
  perfdata::CoreSightSetup info{pmu.type(), plan.trace().attr.config,
                                plan.aux_mode == AuxMode::kSnapshots};
  for (const int32_t cpu : plan.per_cpu() ? plan.cpus : online_cpus()) {
    const TraceUnit unit(pmu, cpu);
    if (unit.exists()) info.units.push_back(describe_unit(unit, cpu));
  }
  if (info.units.empty()) throw Error("no CPU has a trace unit");
  return perfdata::auxtrace_info(info);
}

void configure_spe(Plan& plan, Warnings& /*warnings*/) {
  constexpr uint64_t kSafeInterval = 4096;
  Event& trace = plan.trace();
  if (trace.attr.sample_period == 0) {
    trace.attr.sample_period = trace.pmu->number("caps/min_interval", 10).value_or(kSafeInterval);
  }
  // Readers copy this attr for the samples that they make from the trace.
  trace.attr.sample_type |= PERF_SAMPLE_DATA_SRC;
  if (trace.pmu->field("pa_enable").get(trace.attr) != 0) {
    trace.attr.sample_type |= PERF_SAMPLE_PHYS_ADDR;
  }
  if (plan.per_cpu()) {
    trace.set_default("ts_enable", 1);
    plan.switch_records = plan.settings.switch_events.value_or(true);
  }
  plan.add(dummy_event(true)).attr.sample_type = plan.per_cpu() ? uint64_t{PERF_SAMPLE_CPU} : 0;
}

perfdata::Payload describe_spe(const Plan& plan, const perfdata::CounterClock& /*clock*/) {
  return perfdata::auxtrace_info(perfdata::AuxtraceType::kArmSpe,
                                 {plan.trace().pmu->type(), plan.per_cpu()});
}

}  // namespace

const TraceHardware kCoreSight{.pmu = "cs_etm",
                               .title = "Arm CoreSight",
                               .traces_branches = true,
                               .record_size = 1,
                               .configure = configure_coresight,
                               .describe = describe_coresight};

const TraceHardware kArmSpe{.pmu = "arm_spe",
                            .title = "Arm Statistical Profiling Extension",
                            .record_size = 1,
                            .configure = configure_spe,
                            .describe = describe_spe};

}  // namespace branchline::record
