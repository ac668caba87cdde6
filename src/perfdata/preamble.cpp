#include "perfdata/preamble.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace branchline::perfdata {
namespace {

uint64_t bit(bool set, int position) { return set ? uint64_t{1} << position : 0; }

// ETMCR
uint64_t etm3_configuration(const CoreSightOptions& options) {
  return bit(options.cycle_counts, 12) | bit(options.timestamps, 28) |
         bit(options.return_stack, 29);
}

// TRCCONFIGR
uint64_t etm4_configuration(const CoreSightOptions& options) {
  return bit(options.branch_broadcast, 3) | bit(options.cycle_counts, 4) |
         bit(options.context_id, 6) | bit(options.context_id_in_vmid, 7) |
         bit(options.context_id_in_vmid, 15) | bit(options.timestamps, 11) |
         bit(options.return_stack, 12);
}

}  // namespace

void describe_machine(Writer& writer, const MachineDescription& machine,
                      const std::vector<std::string>& command_line) {
  const auto set_text = [&](Feature feature, std::string_view text) {
    if (!text.empty()) writer.set_feature(feature, Payload().add_string(text));
  };
  utsname host{};
  uname(&host);
  set_text(Feature::kHostname, host.nodename);
  set_text(Feature::kOsRelease, host.release);
  set_text(Feature::kVersion, "branchline " BRANCHLINE_VERSION);
  set_text(Feature::kArch, machine.architecture);
  set_text(Feature::kCpuDesc, machine.cpu);
  set_text(Feature::kCpuId, machine.cpuid);

  writer.set_feature(Feature::kNrCpus, Payload().add(machine.cpus_available, machine.cpus_online));
  const uint64_t kibibytes = sysconf(_SC_PHYS_PAGES) * (sysconf(_SC_PAGESIZE) / 1024);
  writer.set_feature(Feature::kTotalMem, Payload().add(kibibytes));

  Payload words;
  words.add(static_cast<uint32_t>(command_line.size()));
  for (const std::string& word : command_line) words.add_string(word);
  writer.set_feature(Feature::kCmdline, words);

  Payload pmus;
  pmus.add(static_cast<uint32_t>(machine.pmus.size()));
  for (const auto& [type, name] : machine.pmus) pmus.add(type).add_string(name);
  writer.set_feature(Feature::kPmuMappings, pmus);
}

void write_targets(Writer& writer, std::span<const IdIndexEntry> ids,
                   std::span<const int32_t> threads, std::span<const int32_t> cpus) {
  constexpr size_t kEntriesPerRecord = 2000;
  while (!ids.empty()) {
    const auto part = ids.first(std::min(ids.size(), kEntriesPerRecord));
    Payload index;
    index.add(uint64_t{part.size()});
    for (const IdIndexEntry& entry : part) index.add(entry);
    writer.write(RecordType::kIdIndex, 0, index);
    ids = ids.subspan(part.size());
  }

  // The list of threads cannot be split, and no reader of samples needs it.
  if (threads.size() <= kEntriesPerRecord) {
    Payload list;
    list.add(uint64_t{threads.size()});
    for (const int64_t thread : threads) list.add(thread, std::array<char, 16>{});
    writer.write(RecordType::kThreadMap, 0, list);
  }

  constexpr uint16_t kAsList = 0;
  Payload list;
  list.add(kAsList, static_cast<uint16_t>(cpus.size()));
  for (const int32_t cpu : cpus) list.add(static_cast<uint16_t>(cpu));
  while (list.bytes().size() % 8 != 0) list.add(uint16_t{0});
  writer.write(RecordType::kCpuMap, 0, list);
}

Payload auxtrace_info(AuxtraceType type, const std::vector<uint64_t>& words) {
  Payload body;
  body.add(type, uint32_t{0});
  for (const uint64_t word : words) body.add(word);
  return body;
}

Payload auxtrace_info(const IntelPtInfo& info) {
  Payload body = auxtrace_info(
      AuxtraceType::kIntelPt,
      {info.pmu_type, info.clock.shift, info.clock.multiplier, info.clock.zero, info.clock.has_zero,
       info.tsc_mask, info.noretcomp_mask, static_cast<uint64_t>(info.switches), info.snapshots,
       info.per_cpu, info.mtc_mask, info.mtc_period_mask, info.crystal_numerator,
       info.crystal_denominator, info.cyc_mask, info.max_non_turbo_ratio, info.filter.size()});
  if (!info.filter.empty()) body.add_name(info.filter);
  return body.add(uint64_t{info.has_event_trace});
}

// Version 1 is the newest that perf 6.1 reads. Each CPU has a magic number and a counted list.
Payload auxtrace_info(const CoreSightSetup& info) {
  constexpr uint64_t kVersion = 1;
  constexpr uint64_t kEveryByte = 0x0101010101010101;
  std::vector<uint64_t> words = {kVersion, uint64_t{info.pmu_type} << 32 | info.units.size(),
                                 info.snapshots};
  for (const CoreSightUnit& unit : info.units) {
    const bool is_etm3 = unit.kind == CoreSightUnit::Kind::kEtm3;
    words.insert(
        words.end(),
        {static_cast<uint64_t>(unit.kind) * kEveryByte, unit.cpu, 2 + unit.registers.size(),
         is_etm3 ? etm3_configuration(info.options) : etm4_configuration(info.options),
         unit.trace_id});
    words.insert(words.end(), unit.registers.begin(), unit.registers.end());
  }
  return auxtrace_info(AuxtraceType::kCoreSight, words);
}

}  // namespace branchline::perfdata
