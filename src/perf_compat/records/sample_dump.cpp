#include "perf_compat/records/sample_dump.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "base/text.h"
#include "perf_compat/records/notation.h"
#include "perf_compat/records/registers.h"
#include "perf_compat/records/sample_fields.h"
#include "perfdata/event.h"

namespace branchline::perf_compat {
namespace {

using namespace perfdata;

void append_addresses(std::string& out, std::span<const uint64_t> addresses) {
  for (size_t i = 0; i < addresses.size(); ++i) {
    append(out, "..... {:2}: {:016x}\n", i, addresses[i]);
  }
}

// In call-stack mode the branches are the calls that have not returned, innermost first.
void add_frames(std::vector<uint64_t>& frames, std::span<const BranchEntry> calls) {
  if (!calls.empty()) frames.push_back(calls[0].to);
  for (const BranchEntry& call : calls) frames.push_back(call.from);
}

void append_call_chain(std::string& out, const Sample& sample, bool branches_are_calls) {
  const auto user = std::find(sample.callchain.begin(), sample.callchain.end(), PERF_CONTEXT_USER);
  if (branches_are_calls && user != sample.callchain.end() && !sample.branches.empty()) {
    std::vector<uint64_t> frames(sample.callchain.begin(), user + 1);
    add_frames(frames, sample.branches);
    append(out, "... LBR call chain: nr:{}\n", frames.size());
    append_addresses(out, frames);
  }
  append(out, "... FP chain: nr:{}\n", sample.callchain.size());
  append_addresses(out, sample.callchain);
}

void append_calls(std::string& out, std::span<const BranchEntry> calls) {
  std::vector<uint64_t> frames;
  add_frames(frames, calls);
  append(out, "... branch callstack: nr:{}\n", calls.size() + 1);
  append_addresses(out, frames);
}

void append_branches(std::string& out, std::span<const BranchEntry> branches) {
  constexpr int kCyclesShift = 4, kReservedShift = 33;
  append(out, "... branch stack: nr:{}\n", branches.size());
  for (size_t i = 0; i < branches.size(); ++i) {
    const BranchEntry& branch = branches[i];
    const auto flag = [&](uint64_t bit, char letter) {
      return (branch.flags & bit) != 0 ? letter : ' ';
    };
    append(out, "..... {:2}: {:016x} -> {:016x} {} cycles {}{}{}{} {:x} {}\n", i, branch.from,
           branch.to, branch.flags >> kCyclesShift & UINT16_MAX,
           flag(BranchEntry::kMispredicted, 'M'), flag(BranchEntry::kPredicted, 'P'),
           flag(BranchEntry::kAborted, 'A'), flag(BranchEntry::kInTransaction, 'T'),
           branch.flags >> kReservedShift, branch_type_name(branch.flags));
  }
}

void append_register_lines(std::string& out, std::string_view kind, const Registers& registers,
                           std::string_view arch) {
  static constexpr std::array kAbis = {"", "32-bit", "64-bit", "unknown"};
  if (registers.abi == 0) return;
  append(out, "... {} regs: mask {:#x} ABI {}\n", kind, registers.mask,
         kAbis[std::min(registers.abi, kAbis.size() - 1)]);
  const RegisterNames& names = register_names(arch);
  const uint64_t* value = registers.values;
  for (uint64_t mask = registers.mask; mask != 0; mask &= mask - 1) {
    append(out, ".... {:<5} {:#018x}\n", names[std::countr_zero(mask)], *value++);
  }
}

void append_counters(std::string& out, std::span<const uint64_t> words, uint64_t format) {
  const Counters counters = read_counters(words, format);
  out += "... sample_read:\n";
  if ((format & PERF_FORMAT_TOTAL_TIME_ENABLED) != 0) {
    append(out, "...... time enabled {:016x}\n", counters.time_enabled);
  }
  if ((format & PERF_FORMAT_TOTAL_TIME_RUNNING) != 0) {
    append(out, "...... time running {:016x}\n", counters.time_running);
  }
  if ((format & PERF_FORMAT_GROUP) != 0) append(out, ".... group nr {}\n", counters.values.size());
  for (const Counters::Value& value : counters.values) {
    append(out, "..... id {:016x}, value {:016x}", value.id, value.count);
    if ((format & PERF_FORMAT_LOST) != 0) append(out, ", lost {}", value.lost);
    out += '\n';
  }
}

void append_memory_fields(std::string& out, const Sample& sample, std::string_view arch) {
  const Event& event = *sample.event;
  if (event.has(PERF_SAMPLE_WEIGHT_STRUCT)) {
    // perf 6.1 knows a meaning for the third part only on POWER.
    append(out, "... weight: {},{:#x},{:#x}\n", sample.weight, sample.instruction_latency,
           arch.starts_with("ppc") ? sample.pipeline_cycles : 0);
  } else if (event.has(PERF_SAMPLE_WEIGHT)) {
    append(out, "... weight: {}\n", sample.weight);
  }
  if (event.has(PERF_SAMPLE_DATA_SRC)) append(out, " . data_src: {:#x}\n", sample.data_src);
  if (event.has(PERF_SAMPLE_PHYS_ADDR)) append(out, " .. phys_addr: {:#x}\n", sample.phys_addr);
  const auto page_size = [&](uint64_t field, std::string_view kind, uint64_t size) {
    if (!event.has(field)) return;
    append(out, " .. {} page size:", kind);
    append_page_size(out, size);
    out += '\n';
  };
  page_size(PERF_SAMPLE_DATA_PAGE_SIZE, "data", sample.data_page_size);
  page_size(PERF_SAMPLE_CODE_PAGE_SIZE, "code", sample.code_page_size);
}

}  // namespace

void append_sample_dump(std::string& out, const Record& record, const Sample& sample,
                        std::string_view arch) {
  const Event& event = *sample.event;
  append(out, "(IP, {:#x}): {}/{}: {} period: {} addr: {}\n", sample.misc, sample.pid, sample.tid,
         hex(sample.ip), sample.period, hex(sample.addr));
  const bool calls = (event.attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0;
  if (event.has(PERF_SAMPLE_CALLCHAIN)) append_call_chain(out, sample, calls);
  if (event.has(PERF_SAMPLE_BRANCH_STACK)) {
    (calls ? append_calls : append_branches)(out, sample.branches);
  }
  append_register_lines(out, "user", sample.user_registers, arch);
  append_register_lines(out, "intr", sample.interrupt_registers, arch);
  if (event.has(PERF_SAMPLE_STACK_USER)) {
    const ptrdiff_t size_field = sample.user_stack.data() - 8 - record.bytes.data();
    append(out, "... ustack: size {}, offset {:#x}\n", sample.user_stack.size(), size_field);
  }
  append_memory_fields(out, sample, arch);
  if (event.has(PERF_SAMPLE_TRANSACTION))
    append(out, "... transaction: {:x}\n", sample.transaction);
  if (event.has(PERF_SAMPLE_READ)) append_counters(out, sample.read, event.attr.read_format);
}

}  // namespace branchline::perf_compat
