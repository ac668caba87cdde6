// Arm CoreSight: ETMv3, ETMv4 and ETE trace units.

#include <algorithm>
#include <cstdlib>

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

  int32_t cpu() const { return cpu_; }
  bool is_etm4() const { return find("trcidr/trcidr0").has_value(); }
  bool exists() const { return is_etm4() || find("mgmt/etmidr"); }
  bool is_ete() const { return bits(find("mgmt/trcdevarch").value_or(0), 0, 16) == 0x5a13; }

  uint64_t get(const char* name) const {
    if (const auto value = find(name)) return *value;
    throw Error("cannot read the register {} of CPU {}'s trace unit", name, cpu_);
  }

  // Which counter its timestamps come from. 1 is that of perf's clock, and -1 is unknown.
  int64_t timestamp_source() const {
    const std::string text = pmu_.text(fmt::format("cpu{}/ts_source", cpu_));
    return text.empty() ? -1 : std::strtoll(text.c_str(), nullptr, 10);
  }

 private:
  std::optional<uint64_t> find(const char* name) const {
    return pmu_.number(fmt::format("cpu{}/{}", cpu_, name), 16);
  }

  const Pmu& pmu_;
  int32_t cpu_;
};

// What the event asks of the units, whichever bits this kernel has for it.
perfdata::CoreSightOptions options_of(const Event& trace) {
  const bool knows_levels = trace.pmu->field("contextid1").mask != 0;
  constexpr uint64_t kFormerTimestampBit = 1 << 28;  // still obeyed, where sysfs has another
  return {
      .branch_broadcast = trace.term("branch_broadcast") != 0,
      .cycle_counts = trace.term("cycacc") != 0,
      .context_id = trace.term(knows_levels ? "contextid1" : "contextid") != 0,
      .context_id_in_vmid = trace.term("contextid2") != 0,
      .timestamps = trace.term("timestamp") != 0 || (trace.attr.config & kFormerTimestampBit) != 0,
      .return_stack = trace.term("retstack") != 0};
}

void set_sink(Event& trace) {
  if (trace.sink.empty()) return;
  const auto id = trace.pmu->number("sinks/" + trace.sink, 16);
  if (!id) {
    std::string known;
    for (const std::string& sink : trace.pmu->list("sinks")) known += " " + sink;
    throw Error("there is no sink named {}; this machine has:{}", trace.sink,
                known.empty() ? " none" : known);
  }
  if (trace.pmu->field("sinkid").mask != 0) return trace.set_default("sinkid", *id);
  trace.attr.config2 |= *id & UINT32_MAX;  // where it lay before sysfs told
}

// The kernel opens an event that a unit cannot honour, and then traces without the option, or not
// at all.
void check_unit(const Event& trace, const TraceUnit& unit) {
  const auto require = [&](bool wanted, bool supported, const char* term) {
    if (!wanted || supported) return;
    throw Error("CPU {0}'s trace unit cannot do {1}: set {1}=0, or choose other CPUs with -C",
                unit.cpu(), term);
  };
  const perfdata::CoreSightOptions options = options_of(trace);
  if (!unit.is_etm4()) {
    require(options.context_id || options.context_id_in_vmid, false, "contextid");
    require(options.branch_broadcast, false, "branch_broadcast");
    require(options.timestamps, bits(unit.get("mgmt/etmccer"), 22, 1) != 0, "timestamp");
    if (trace.term("timestamp") > 1) throw Error("ETMv3 takes only timestamp=0 or timestamp=1");
    return;
  }
  constexpr uint64_t kFourBytes = 4;
  const uint64_t features = unit.get("trcidr/trcidr0");
  const uint64_t sizes = unit.get("trcidr/trcidr2");
  require(options.context_id, bits(sizes, 5, 5) == kFourBytes, "contextid");
  require(options.context_id_in_vmid, bits(sizes, 10, 5) >= kFourBytes && bits(sizes, 29, 2) != 0,
          "contextid");
  require(options.timestamps, bits(features, 24, 5) != 0, "timestamp");
  require(options.branch_broadcast, bits(features, 5, 1) != 0, "branch_broadcast");
  require(options.cycle_counts, bits(features, 7, 1) != 0, "cycacc");
}

// Those that the recording may use. A thread's ring follows it to any CPU.
std::vector<TraceUnit> find_units(const Plan& plan, Warnings& warnings) {
  std::vector<TraceUnit> units;
  for (const int32_t cpu : plan.per_cpu() ? plan.cpus : online_cpus()) {
    if (const TraceUnit unit(*plan.trace().pmu, cpu); unit.exists()) {
      units.push_back(unit);
    } else if (plan.per_cpu()) {
      throw Error("CPU {} has no trace unit: choose others with -C", cpu);
    } else {
      warnings.add(fmt::format("CPU {} has no trace unit, so what runs there is not traced", cpu));
    }
  }
  if (units.empty()) throw Error("no CPU has a trace unit");
  return units;
}

void configure(Plan& plan, Warnings& warnings) {
  Event& trace = plan.trace();
  set_sink(trace);
  // AUX_OUTPUT_HW_ID records tell only by this field whose trace ID they give.
  trace.attr.sample_type |= PERF_SAMPLE_CPU;

  // Several threads and CPUs share a sink, so the trace must say which ran, and when. The driver
  // of ETMv3 has no context IDs, and leaves that to the switch records.
  const std::vector<TraceUnit> units = find_units(plan, warnings);
  const auto has_context = [&] {
    const perfdata::CoreSightOptions options = options_of(trace);
    return options.context_id || options.context_id_in_vmid;
  };
  if (plan.per_cpu() && !has_context() && std::ranges::all_of(units, &TraceUnit::is_etm4)) {
    trace.set_default("contextid", 1);
  }
  if (plan.per_cpu() || plan.settings.timestamps) trace.set_default("timestamp", 1);
  for (const TraceUnit& unit : units) check_unit(trace, unit);
  if (has_context() && in_pid_namespace()) {
    warnings.add("the kernel traces no context IDs in a PID namespace: add --per-thread");
  }

  plan.switch_records = plan.settings.switch_events.value_or(true);
  plan.add(dummy_event()).attr.exclude_guest = 0;
}

perfdata::CoreSightUnit describe_unit(const TraceUnit& unit) {
  using Kind = perfdata::CoreSightUnit::Kind;
  // Kernels before 6.3 use this ID, and later ones say which they use. IDs end before 0x70.
  constexpr uint32_t kIds = 48;
  const uint32_t cpu = unit.cpu();
  const uint64_t trace_id = 0x10 + 2 * (cpu % kIds);
  if (!unit.is_etm4()) {
    return {Kind::kEtm3, cpu, trace_id, {unit.get("mgmt/etmccer"), unit.get("mgmt/etmidr")}};
  }
  std::vector<uint64_t> registers = {unit.get("trcidr/trcidr0"), unit.get("trcidr/trcidr1"),
                                     unit.get("trcidr/trcidr2"), unit.get("trcidr/trcidr8"),
                                     unit.get("mgmt/trcauthstatus")};
  if (unit.is_ete()) registers.push_back(unit.get("mgmt/trcdevarch"));
  registers.push_back(unit.timestamp_source());
  return {unit.is_ete() ? Kind::kEte : Kind::kEtm4, cpu, trace_id, registers};
}

perfdata::Payload describe(const Plan& plan, const perfdata::CounterClock& /*clock*/) {
  perfdata::CoreSightSetup info{plan.trace().pmu->type(), options_of(plan.trace()),
                                plan.aux_mode == AuxMode::kSnapshots};
  Warnings given_before;
  for (const TraceUnit& unit : find_units(plan, given_before)) {
    info.units.push_back(describe_unit(unit));
  }
  return perfdata::auxtrace_info(info);
}

}  // namespace

const TraceHardware kCoreSight{.pmu = "cs_etm",
                               .title = "Arm CoreSight",
                               .traces_branches = true,
                               .record_size = 1,
                               .least_pages = 2,
                               .filters = TraceHardware::Filters::kRangesOrPoints,
                               .configure = configure,
                               .describe = describe};

}  // namespace branchline::record
