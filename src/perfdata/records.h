#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "perfdata/format.h"
#include "perfdata/record.h"

// The fields of each record type. Strings and spans point into the record. A record too short
// for its fields is an Error that names the file and the offset.
namespace branchline::perfdata {

// MMAP and MMAP2.
struct Mmap {
  int32_t pid;
  int32_t tid;
  uint64_t start;
  uint64_t length;
  uint64_t file_offset;
  std::string_view path;
  bool data;       // not executable
  uint32_t prot;   // PROT_*; for MMAP, PROT_EXEC unless `data`
  uint32_t flags;  // MAP_*
  // MMAP2 names the file by either of these.
  Bytes build_id;
  uint32_t major;
  uint32_t minor;
  uint64_t inode;
  uint64_t inode_generation;
};
Mmap read_mmap(const Record& record);

struct Comm {
  int32_t pid;
  int32_t tid;
  std::string_view name;
  bool exec;
};
Comm read_comm(const Record& record);

// FORK and EXIT.
struct Task {
  int32_t pid;
  int32_t parent_pid;
  int32_t tid;
  int32_t parent_tid;
  uint64_t time;
};
Task read_task(const Record& record);

// SWITCH and SWITCH_CPU_WIDE.
struct Switch {
  bool out;
  bool preempted;
  // The next thread on the way out, the previous one on the way in. -1 unless CPU-wide.
  int32_t other_pid;
  int32_t other_tid;
};
Switch read_switch(const Record& record);

struct ItraceStart {
  int32_t pid;
  int32_t tid;
};
ItraceStart read_itrace_start(const Record& record);

struct Aux {
  uint64_t offset;
  uint64_t size;
  uint64_t flags;  // PERF_AUX_FLAG_*

  // Where the hardware overwrites its ring, the offset is that of the end.
  bool overwrites() const { return (flags & PERF_AUX_FLAG_OVERWRITE) != 0; }
  uint64_t end() const { return overwrites() ? offset : offset + size; }
};
Aux read_aux(const Record& record);

// A ring of trace is known by its CPU, or else by its thread.
using RingKey = std::pair<int32_t, int32_t>;
constexpr RingKey ring_key(int32_t cpu, int32_t tid) { return {cpu, cpu == -1 ? tid : -1}; }

// In a map by RingKey, the ring of an AUX record from that CPU and thread.
auto find_ring(auto& rings, int32_t cpu, int32_t tid) {
  const auto ring = rings.find({cpu, -1});
  return ring != rings.end() ? ring : rings.find({-1, tid});
}

uint64_t read_aux_output_hw_id(const Record& record);

struct Lost {
  uint64_t id;
  uint64_t count;
};
Lost read_lost(const Record& record);

uint64_t read_lost_samples(const Record& record);

struct Ksymbol {
  uint64_t address;
  uint32_t length;
  uint16_t type;   // PERF_RECORD_KSYMBOL_TYPE_*
  uint16_t flags;  // PERF_RECORD_KSYMBOL_FLAGS_*
  std::string_view name;
};
Ksymbol read_ksymbol(const Record& record);

struct TextPoke {
  uint64_t address;
  Bytes old_bytes;
  Bytes new_bytes;
};
TextPoke read_text_poke(const Record& record);

struct Namespaces {
  struct Link {
    uint64_t device;
    uint64_t inode;
  };

  int32_t pid;
  int32_t tid;
  std::span<const Link> links;
};
Namespaces read_namespaces(const Record& record);

struct Cgroup {
  uint64_t id;
  std::string_view path;
};
Cgroup read_cgroup(const Record& record);

struct BpfEvent {
  uint16_t type;
  uint16_t flags;
  uint32_t id;
  Bytes tag;
};
BpfEvent read_bpf_event(const Record& record);

// THROTTLE and UNTHROTTLE.
struct Throttle {
  uint64_t time;
  uint64_t id;
  uint64_t stream_id;
};
Throttle read_throttle(const Record& record);

Auxtrace read_auxtrace(const Record& record);

struct AuxtraceInfo {
  AuxtraceType type;
  std::span<const uint64_t> words;
};
AuxtraceInfo read_auxtrace_info(const Record& record);

struct AuxtraceError {
  uint32_t type;
  uint32_t code;
  int32_t cpu;
  int32_t pid;
  int32_t tid;
  uint64_t ip;
  uint64_t time;  // 0 if unknown
  std::string_view message;
  int32_t machine_pid;  // 0 on the host
  int32_t vcpu;
};
AuxtraceError read_auxtrace_error(const Record& record);

struct TimeConv {
  uint64_t shift;
  uint64_t multiplier;
  uint64_t zero;
  bool extended;  // whether the record has the fields below
  uint64_t cycles;
  uint64_t mask;
  bool has_zero;
  bool is_short;  // the counter is narrow, and wraps as `cycles` and `mask` say
};
TimeConv read_time_conv(const Record& record);

std::span<const IdIndexEntry> read_id_index(const Record& record);

struct ThreadMapEntry {
  int64_t tid;
  std::string_view name;
};
std::vector<ThreadMapEntry> read_thread_map(const Record& record);

// The CPU numbers of a CPU_MAP record; -1 stands for any.
std::vector<int> read_cpu_map(const Record& record);

struct EventUpdate {
  enum class Kind : uint64_t { kUnit, kScale, kName, kCpus };

  Kind kind;
  uint64_t id;
  std::string_view text;  // the unit or the name
  double scale;
  std::vector<int> cpus;
};
EventUpdate read_event_update(const Record& record);

}  // namespace branchline::perfdata
