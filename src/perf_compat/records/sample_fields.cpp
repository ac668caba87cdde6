#include "perf_compat/records/sample_fields.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/fields.h"
#include "base/text.h"
#include "perf_compat/records/notation.h"
#include "perf_compat/records/registers.h"

namespace branchline::perf_compat {
namespace {

using perfdata::RecordType;

constexpr std::string_view kOr = " or ";

std::string or_not_available(const std::string& text) { return text.empty() ? "N/A" : text; }

// The cache level and the TLB both keep "hit" and "miss" in these two bits.
std::string outcome(uint64_t bits) {
  static constexpr std::string_view kNames[] = {"", " hit", " miss"};
  return bit_names(bits, kNames, "");
}

std::string_view memory_operation(uint64_t bits) {
  static constexpr std::array kNames = {"N/A", "LOAD", "STORE", "PFETCH", "EXEC"};
  return bits == 0 ? "No" : kNames.at(std::countr_zero(bits));
}

}  // namespace

std::string memory_level(uint64_t data_src) {
  const perf_mem_data_src source{.val = data_src};
  // clang-format off
  static constexpr std::string_view kLevels[] = {
      "N/A", "", "", "L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)",
      "Remote RAM (2 hops)", "Remote Cache (1 hop)", "Remote Cache (2 hops)", "I/O", "Uncached"};
  static constexpr std::array<std::string_view, 16> kNumberedLevels = {
      "", "L1", "L2", "L3", "L4", "L5", "L6", "L7", "L8", "CXL", "I/O", "Any cache", "LFB/MAB",
      "RAM", "PMEM", "N/A"};
  static constexpr std::array<std::string_view, 8> kHops = {
      "", "core, same node ", "node, same socket ", "socket, same board ", "board "};
  // clang-format on
  std::string levels = source.mem_hops == 0 ? bit_names(source.mem_lvl, kLevels, kOr) : "";
  if (!levels.empty() && source.mem_lvl_num != 0) levels += kOr;
  levels += kNumberedLevels[source.mem_lvl_num];
  return or_not_available(fmt::format("{}{}{}", source.mem_remote ? "Remote " : "",
                                      kHops[source.mem_hops], levels)) +
         outcome(source.mem_lvl);
}

std::string memory_snoop(uint64_t data_src) {
  static constexpr std::string_view kSnoops[] = {"N/A",  "None", "Hit", "Miss",
                                                 "HitM", "Fwd",  "Peer"};
  const perf_mem_data_src source{.val = data_src};
  return or_not_available(bit_names(source.mem_snoop | source.mem_snoopx << 5, kSnoops, kOr));
}

std::string memory_tlb(uint64_t data_src) {
  static constexpr std::string_view kTlbs[] = {"N/A", "", "", "L1", "L2", "Walker", "Fault"};
  const uint64_t bits = perf_mem_data_src{.val = data_src}.mem_dtlb;
  return or_not_available(bit_names(bits, kTlbs, kOr)) + outcome(bits);
}

std::string_view memory_lock(uint64_t data_src) {
  static constexpr std::array kLocks = {"No", "N/A", "Yes", "N/A"};
  return kLocks[perf_mem_data_src{.val = data_src}.mem_lock];
}

std::string memory_block(uint64_t data_src) {
  static constexpr std::string_view kBlocks[] = {"", " Data", " Addr"};
  const uint64_t bits = perf_mem_data_src{.val = data_src}.mem_blk;
  return bits != 0 && (bits & PERF_MEM_BLK_NA) == 0 ? bit_names(bits, kBlocks, "") : " N/A";
}

void append_misc(std::string& out, uint16_t misc, RecordType type) {
  const size_t start = out.size();
  // perf tests each CPU mode as if it were a set of bits, so the hypervisor is "KUH".
  const auto letter = [&](char text, uint16_t bits) {
    if ((misc & bits) == bits) out += text;
  };
  letter('K', PERF_RECORD_MISC_KERNEL);
  letter('U', PERF_RECORD_MISC_USER);
  letter('H', PERF_RECORD_MISC_HYPERVISOR);
  letter('G', PERF_RECORD_MISC_GUEST_KERNEL);
  letter('g', PERF_RECORD_MISC_GUEST_USER);
  if (type == RecordType::kMmap || type == RecordType::kMmap2) {
    letter('M', PERF_RECORD_MISC_MMAP_DATA);
  } else if (type == RecordType::kComm) {
    letter('E', PERF_RECORD_MISC_COMM_EXEC);
  } else if (type == RecordType::kSwitch || type == RecordType::kSwitchCpuWide) {
    letter('S', PERF_RECORD_MISC_SWITCH_OUT);
    letter('p', PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
  }
  out.resize(std::max(start + 6, out.size() + 1), ' ');
}

void append_data_source(std::string& out, uint64_t data_src) {
  constexpr size_t kMaxLength = 99;  // perf's buffer
  const size_t start = out.size();
  append(out, "{:16x} |OP {}|LVL {}|SNP {}|TLB {}|LCK {}|BLK {}", data_src,
         memory_operation(perf_mem_data_src{.val = data_src}.mem_op), memory_level(data_src),
         memory_snoop(data_src), memory_tlb(data_src), memory_lock(data_src),
         memory_block(data_src));
  out.resize(std::min(out.size(), start + kMaxLength));
}

void append_weight(std::string& out, uint64_t weight) { append(out, "{:16}", weight); }

void append_phys_addr(std::string& out, uint64_t address) { append(out, "{:16x}", address); }

void append_page_size(std::string& out, uint64_t size) {
  append(out, " {}", size == 0 ? "N/A" : size_with_unit(size));
}

void append_registers(std::string& out, const perfdata::Registers& registers,
                      std::string_view arch) {
  if (registers.abi == 0) return;
  append(out, " ABI:{} ", registers.abi);
  const RegisterNames& names = register_names(arch);
  const uint64_t* value = registers.values;
  for (uint64_t mask = registers.mask; mask != 0; mask &= mask - 1) {
    append(out, "{:>5}:{:#x} ", names[std::countr_zero(mask)], *value++);
  }
}

void append_bpf_output(std::string& out, Bytes raw) {
  constexpr size_t kRow = 8;
  out += '\n';
  for (size_t at = 0; at < raw.size(); at += kRow) {
    append(out, "{:>17} {:04x}:", at == 0 ? "BPF output:" : "", at);
    append_hex_row(out, raw.subspan(at, std::min(kRow, raw.size() - at)), kRow);
  }
  const std::string_view text = text_of(raw);
  const Bytes padding = raw.subspan(text.size());
  if (!padding.empty() &&
      std::all_of(padding.begin(), padding.end(), [](uint8_t byte) { return byte == 0; }) &&
      std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; })) {
    append(out, "{:>17} \"{}\"\n", "BPF string:", text);
  }
}

std::string_view branch_type_name(uint64_t flags) {
  // clang-format off
  static constexpr std::array<std::string_view, 15> kTypes = {
      "", "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET", "SYSCALL", "SYSRET", "COND_CALL",
      "COND_RET", "ERET", "IRQ", "SERROR", "NO_TX"};
  static constexpr std::array<std::string_view, 16> kExtendedTypes = {
      "FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1", "ARCH_2", "ARCH_3", "ARCH_4", "ARCH_5"};
  // clang-format on
  const size_t type = flags >> 20 & 15;
  return type < kTypes.size() ? kTypes[type] : kExtendedTypes[flags >> 26 & 15];
}

}  // namespace branchline::perf_compat
