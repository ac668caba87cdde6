#include "perf_compat/records/record_line.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "perf_compat/records/notation.h"

namespace branchline::perf_compat {
namespace {

using namespace perfdata;

const char* if_set(uint64_t bits, uint64_t mask, const char* set, const char* clear = "") {
  return (bits & mask) != 0 ? set : clear;
}

void append_mmap(std::string& out, const Record& record) {
  const Mmap map = read_mmap(record);
  append(out, " {}/{}: [{}({}) @ {}", map.pid, map.tid, hex(map.start), hex(map.length),
         hex(map.file_offset));
  if (record.type == RecordType::kMmap) {
    return append(out, "]: {} {}\n", map.data ? 'r' : 'x', printable(map.path));
  }
  if ((record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
    out += " <";
    append_hex_bytes(out, map.build_id);
    out += '>';
  } else {
    append(out, " {:02x}:{:02x} {} {}", map.major, map.minor, map.inode, map.inode_generation);
  }
  append(out, "]: {}{}{}{} {}\n", if_set(map.prot, PROT_READ, "r", "-"),
         if_set(map.prot, PROT_WRITE, "w", "-"), if_set(map.prot, PROT_EXEC, "x", "-"),
         if_set(map.flags, MAP_SHARED, "s", "p"), printable(map.path));
}

void append_comm(std::string& out, const Comm& comm) {
  append(out, "{}: {}:{}/{}\n", comm.exec ? " exec" : "", printable(comm.name), comm.pid, comm.tid);
}

void append_task(std::string& out, const Task& task) {
  append(out, "({}:{}):({}:{})\n", task.pid, task.tid, task.parent_pid, task.parent_tid);
}

void append_switch(std::string& out, const Record& record) {
  const Switch change = read_switch(record);
  const char* leaving = change.preempted ? "OUT preempt" : "OUT";
  append(out, " {:<11}", change.out ? leaving : "IN");
  if (record.type == RecordType::kSwitchCpuWide) {
    append(out, "  {} pid/tid: {:5}/{:<5}", change.out ? "next" : "prev", change.other_pid,
           change.other_tid);
  }
  out += '\n';
}

void append_namespaces(std::string& out, const Namespaces& spaces) {
  static constexpr std::array kNames = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"};
  append(out, " {}/{} - nr_namespaces: {}\n\t\t[", spaces.pid, spaces.tid, spaces.links.size());
  for (size_t i = 0; i < spaces.links.size(); ++i) {
    if (i > 0) out += i % 4 == 0 ? ", \n\t\t " : ", ";
    append(out, "{}/{}: {}/{}", i, i < kNames.size() ? kNames[i] : "UNKNOWN",
           spaces.links[i].device, hex(spaces.links[i].inode));
  }
  out += "]\n";
}

void append_aux(std::string& out, const Aux& aux) {
  append(out, " offset: {} size: {} flags: {} [{}{}{}]\n", hex(aux.offset), hex(aux.size),
         hex(aux.flags), if_set(aux.flags, PERF_AUX_FLAG_TRUNCATED, "T"),
         if_set(aux.flags, PERF_AUX_FLAG_OVERWRITE, "O"),
         if_set(aux.flags, PERF_AUX_FLAG_PARTIAL, "P"));
}

void append_itrace_start(std::string& out, const ItraceStart& start) {
  append(out, " pid: {} tid: {}\n", static_cast<uint32_t>(start.pid),
         static_cast<uint32_t>(start.tid));
}

void append_cgroup(std::string& out, const Cgroup& cgroup) {
  append(out, " cgroup: {} {}\n", cgroup.id, printable(cgroup.path));
}

void append_ksymbol(std::string& out, const Ksymbol& symbol) {
  append(out, " addr {:x} len {} type {} flags {:#x} name {}\n", symbol.address, symbol.length,
         symbol.type, symbol.flags, printable(symbol.name));
}

void append_bpf_event(std::string& out, const BpfEvent& event) {
  append(out, " type {}, flags {}, id {}\n", event.type, event.flags, event.id);
}

void append_text_poke(std::string& out, const TextPoke& poke, std::string_view symbol) {
  append(out, " {:x} {} old len {} new len {}\n", poke.address, printable(symbol),
         poke.old_bytes.size(), poke.new_bytes.size());
  for (const auto& [label, bytes] : {std::pair{"Old", poke.old_bytes}, {"New", poke.new_bytes}}) {
    for (size_t at = 0; at < bytes.size(); at += 16) {
      append(out, "            {} bytes:", label);
      append_hex_bytes(out, bytes.subspan(at, std::min<size_t>(16, bytes.size() - at)), " ");
      out += '\n';
    }
  }
}

}  // namespace

void append_record_line(std::string& out, const Record& record, std::string_view symbol) {
  out += "PERF_RECORD_";
  out += record_name(record.type);
  if (!append_record_fields(out, record, symbol)) out += '\n';
}

bool append_record_fields(std::string& out, const Record& record, std::string_view symbol) {
  using enum RecordType;
  switch (record.type) {
    case kMmap:
    case kMmap2: append_mmap(out, record); break;
    case kComm: append_comm(out, read_comm(record)); break;
    case kFork:
    case kExit: append_task(out, read_task(record)); break;
    case kSwitch:
    case kSwitchCpuWide: append_switch(out, record); break;
    case kNamespaces: append_namespaces(out, read_namespaces(record)); break;
    case kCgroup: append_cgroup(out, read_cgroup(record)); break;
    case kAux: append_aux(out, read_aux(record)); break;
    case kAuxOutputHwId: append(out, " hw_id: {}\n", hex(read_aux_output_hw_id(record))); break;
    case kItraceStart: append_itrace_start(out, read_itrace_start(record)); break;
    case kLost: append(out, " lost {}\n", read_lost(record).count); break;
    case kKsymbol: append_ksymbol(out, read_ksymbol(record)); break;
    case kBpfEvent: append_bpf_event(out, read_bpf_event(record)); break;
    case kTextPoke: append_text_poke(out, read_text_poke(record), symbol); break;
    default: return false;
  }
  return true;
}

void append_auxtrace_error(std::string& out, const AuxtraceError& error) {
  constexpr uint64_t kSecond = 1'000'000'000;
  append(out, " {} error type {} time {}", error.type == 1 ? "instruction trace" : "unknown AUX",
         error.type, error.time / kSecond);
  if (error.time != 0) append(out, ".{:09}", error.time % kSecond);
  if (error.machine_pid != 0) append(out, " machine_pid {} vcpu {}", error.machine_pid, error.vcpu);
  append(out, " cpu {} pid {} tid {} ip {} code {}: {}\n", error.cpu, error.pid, error.tid,
         hex(error.ip), error.code, printable(error.message));
}

}  // namespace branchline::perf_compat
