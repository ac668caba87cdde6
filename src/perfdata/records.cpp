#include "perfdata/records.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/fields.h"
#include "perfdata/recorder_notes.h"

namespace branchline::perfdata {
namespace {

std::vector<int> read_cpus(Fields& in) {
  enum Encoding { kList, kMask, kRange };
  std::vector<int> cpus;
  const uint16_t encoding = in.u16();
  if (encoding == kList) {
    for (uint16_t count = in.u16(); count > 0; --count) {
      const uint16_t cpu = in.u16();
      cpus.push_back(cpu == UINT16_MAX ? -1 : cpu);
    }
  } else if (encoding == kMask) {
    const int words = in.u16();
    const int bits = in.u16() == 4 ? 32 : 64;
    if (bits == 64) in.bytes(4);  // padding
    for (int word = 0; word < words; ++word) {
      for (uint64_t mask = bits == 64 ? in.u64() : in.u32(); mask != 0; mask &= mask - 1) {
        cpus.push_back(word * bits + std::countr_zero(mask));
      }
    }
  } else if (encoding == kRange) {
    if (in.bytes(2)[0] != 0) cpus.push_back(-1);
    const int first = in.u16();
    const int last = in.u16();
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

// Braced lists are evaluated in order, so each one below follows its record's layout.

Mmap read_mmap(const Record& record) {
  Fields in = record.body();
  Mmap map{in.i32(), in.i32(), in.u64(), in.u64(), in.u64()};
  map.data = (record.misc & PERF_RECORD_MISC_MMAP_DATA) != 0;
  map.prot = map.data ? 0 : PROT_EXEC;
  if (record.type == RecordType::kMmap2) {
    if ((record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      const auto head = load<uint32_t>(in.bytes(4).data());
      const size_t size = head & 0xff;
      if (const uint64_t checksum = head >> 8; (checksum & MapChecksum::kBesideBuildId) != 0) {
        map.inode_generation = MapChecksum::kMark | checksum << MapChecksum::kPartBits;
      }
      map.build_id = in.bytes(kBuildIdSize).first(std::min(size, kBuildIdSize));
    } else {
      map.major = in.u32();
      map.minor = in.u32();
      map.inode = in.u64();
      map.inode_generation = in.u64();
    }
    map.prot = in.u32();
    map.flags = in.u32();
  }
  map.path = text_of(in.rest());
  return map;
}

Comm read_comm(const Record& record) {
  Fields in = record.body();
  return {in.i32(), in.i32(), text_of(in.rest()), (record.misc & PERF_RECORD_MISC_COMM_EXEC) != 0};
}

Task read_task(const Record& record) {
  Fields in = record.body();
  return {in.i32(), in.i32(), in.i32(), in.i32(), in.u64()};
}

Switch read_switch(const Record& record) {
  Fields in = record.body();
  const bool cpu_wide = record.type == RecordType::kSwitchCpuWide;
  return {(record.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0,
          (record.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0, cpu_wide ? in.i32() : -1,
          cpu_wide ? in.i32() : -1};
}

ItraceStart read_itrace_start(const Record& record) {
  Fields in = record.body();
  return {in.i32(), in.i32()};
}

Aux read_aux(const Record& record) {
  Fields in = record.body();
  return {in.u64(), in.u64(), in.u64()};
}

uint64_t read_aux_output_hw_id(const Record& record) { return record.body().u64(); }

Lost read_lost(const Record& record) {
  Fields in = record.body();
  return {in.u64(), in.u64()};
}

uint64_t read_lost_samples(const Record& record) { return record.body().u64(); }

Ksymbol read_ksymbol(const Record& record) {
  Fields in = record.body();
  return {in.u64(), in.u32(), in.u16(), in.u16(), text_of(in.rest())};
}

TextPoke read_text_poke(const Record& record) {
  Fields in = record.body();
  const uint64_t address = in.u64();
  const uint16_t old_size = in.u16();
  const uint16_t new_size = in.u16();
  return {address, in.bytes(old_size), in.bytes(new_size)};
}

Namespaces read_namespaces(const Record& record) {
  Fields in = record.body();
  return {in.i32(), in.i32(), in.array<Namespaces::Link>(in.u64())};
}

Cgroup read_cgroup(const Record& record) {
  Fields in = record.body();
  return {in.u64(), text_of(in.rest())};
}

BpfEvent read_bpf_event(const Record& record) {
  Fields in = record.body();
  return {in.u16(), in.u16(), in.u32(), in.bytes(8)};
}

Throttle read_throttle(const Record& record) {
  Fields in = record.body();
  return {in.u64(), in.u64(), in.u64()};
}

Auxtrace read_auxtrace(const Record& record) {
  Fields in = record.body();
  in.u64();  // the payload may be shorter than this, if the file was cut
  return {record.payload.size(), in.u64(), in.u64(), in.u32(), in.i32(), in.i32()};
}

AuxtraceInfo read_auxtrace_info(const Record& record) {
  Fields in = record.body();
  const auto type = static_cast<AuxtraceType>(in.u32());
  in.u32();
  return {type, in.array<uint64_t>(in.rest().size() / 8)};
}

AuxtraceError read_auxtrace_error(const Record& record) {
  constexpr size_t kMessageSize = 64;
  Fields in = record.body();
  AuxtraceError error{in.u32(), in.u32(), in.i32(), in.i32(), in.i32()};
  const uint32_t version = in.u32();
  error.ip = in.u64();
  if (version >= 1) error.time = in.u64();
  error.message = text_of(in.bytes(std::min(kMessageSize, in.rest().size())));
  if (version >= 2) {
    error.machine_pid = in.i32();
    error.vcpu = in.i32();
  }
  return error;
}

TimeConv read_time_conv(const Record& record) {
  Fields in = record.body();
  TimeConv conversion{in.u64(), in.u64(), in.u64(), !in.rest().empty()};
  if (conversion.extended) {
    conversion.cycles = in.u64();
    conversion.mask = in.u64();
    conversion.has_zero = in.u8() != 0;
    conversion.is_short = in.u8() != 0;
  }
  return conversion;
}

std::span<const IdIndexEntry> read_id_index(const Record& record) {
  Fields in = record.body();
  return in.array<IdIndexEntry>(in.u64());
}

std::vector<ThreadMapEntry> read_thread_map(const Record& record) {
  Fields in = record.body();
  std::vector<ThreadMapEntry> threads;
  for (uint64_t count = in.u64(); count > 0; --count) {
    threads.push_back({static_cast<int64_t>(in.u64()), text_of(in.bytes(16))});
  }
  return threads;
}

std::vector<int> read_cpu_map(const Record& record) {
  Fields in = record.body();
  return read_cpus(in);
}

EventUpdate read_event_update(const Record& record) {
  using Kind = EventUpdate::Kind;
  Fields in = record.body();
  EventUpdate update{static_cast<Kind>(in.u64()), in.u64()};
  if (update.kind == Kind::kUnit || update.kind == Kind::kName) update.text = text_of(in.rest());
  if (update.kind == Kind::kScale) update.scale = std::bit_cast<double>(in.u64());
  if (update.kind == Kind::kCpus) update.cpus = read_cpus(in);
  return update;
}

}  // namespace branchline::perfdata
