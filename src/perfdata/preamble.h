#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "perfdata/writer.h"

// What every recorder writes ahead of the records of the run, on real hardware or emulated.
namespace branchline::perfdata {

struct MachineDescription {
  std::string architecture;
  std::string cpu;
  std::string cpuid;
  uint32_t cpus_available;
  uint32_t cpus_online;
  std::map<uint32_t, std::string> pmus;  // by type
};

// Sets these features, and those that describe this host. Call it before Writer::begin().
void describe_machine(Writer& writer, const MachineDescription& machine,
                      const std::vector<std::string>& command_line);

// Where each event was opened, and the threads and CPUs that were asked for. -1 stands for any.
void write_targets(Writer& writer, std::span<const IdIndexEntry> ids,
                   std::span<const int32_t> threads, std::span<const int32_t> cpus);

// The body of a TIME_CONV record: how the processor's counter becomes perf's time.
struct CounterClock {
  uint64_t shift = 0;
  uint64_t multiplier = 0;
  uint64_t zero = 0;
  uint64_t cycles = 0;
  uint64_t mask = 0;
  bool has_zero = false;
  bool is_short = false;
  uint8_t reserved[6] = {};
};

// What an AUXTRACE_INFO record says of Intel PT. The masks pick terms out of the event's config.
struct IntelPtInfo {
  enum class Switches : uint64_t { kNone = 0, kPerThread = 2, kCpuWide = 3 };

  uint32_t pmu_type;
  CounterClock clock;
  Switches switches;
  bool snapshots;
  bool per_cpu;
  uint64_t tsc_mask;
  uint64_t noretcomp_mask;
  uint64_t mtc_mask;
  uint64_t mtc_period_mask;
  uint64_t cyc_mask;
  uint32_t crystal_numerator;  // TSC ticks for each tick of the crystal clock
  uint32_t crystal_denominator;
  uint64_t max_non_turbo_ratio;
  std::string filter;
  bool has_event_trace;
};

// What it says of one CPU's CoreSight trace unit.
struct CoreSightUnit {
  enum class Kind : uint8_t { kEtm3 = 0x30, kEtm4 = 0x40, kEte = 0x50 };

  Kind kind;
  uint32_t cpu;
  uint64_t trace_id;
  std::vector<uint64_t> registers;  // the read-only ones, in the header's order
};

// What the trace units were told to write.
struct CoreSightOptions {
  bool branch_broadcast = false;
  bool cycle_counts = false;
  bool context_id = false;
  bool context_id_in_vmid = false;  // as where the kernel runs at EL2
  bool timestamps = false;
  bool return_stack = false;
};

struct CoreSightSetup {
  uint32_t pmu_type;
  CoreSightOptions options;
  bool snapshots;
  std::vector<CoreSightUnit> units;
};

// The body of an AUXTRACE_INFO record.
Payload auxtrace_info(AuxtraceType type, const std::vector<uint64_t>& words);
Payload auxtrace_info(const IntelPtInfo& info);
Payload auxtrace_info(const CoreSightSetup& info);

}  // namespace branchline::perfdata
