#include "perf_compat/records/attr_text.h"

#include <cstddef>

#include "base/text.h"
#include "perf_compat/records/notation.h"

namespace branchline::perf_compat {
namespace {

// Each table has the names of bits, lowest first.
// clang-format off
constexpr std::string_view kSampleFields[] = {
    "IP", "TID", "TIME", "ADDR", "READ", "CALLCHAIN", "ID", "CPU", "PERIOD", "STREAM_ID", "RAW",
    "BRANCH_STACK", "REGS_USER", "STACK_USER", "WEIGHT", "DATA_SRC", "IDENTIFIER", "TRANSACTION",
    "REGS_INTR", "PHYS_ADDR", "AUX", "CGROUP", "DATA_PAGE_SIZE", "CODE_PAGE_SIZE", "WEIGHT_STRUCT"};
constexpr std::string_view kReadFormats[] = {
    "TOTAL_TIME_ENABLED", "TOTAL_TIME_RUNNING", "ID", "GROUP", "LOST"};
constexpr std::string_view kBranchFilters[] = {
    "USER", "KERNEL", "HV", "ANY", "ANY_CALL", "ANY_RETURN", "IND_CALL", "ABORT_TX", "IN_TX",
    "NO_TX", "COND", "CALL_STACK", "IND_JUMP", "CALL", "NO_FLAGS", "NO_CYCLES", "TYPE_SAVE",
    "HW_INDEX", "PRIV_SAVE", "COUNTERS"};
constexpr std::string_view kFlags[] = {
    "disabled", "inherit", "pinned", "exclusive", "exclude_user", "exclude_kernel", "exclude_hv",
    "exclude_idle", "mmap", "comm", "freq", "inherit_stat", "enable_on_exec", "task", "watermark",
    "precise_ip", "mmap_data", "sample_id_all", "exclude_host", "exclude_guest",
    "exclude_callchain_kernel", "exclude_callchain_user", "mmap2", "comm_exec", "use_clockid",
    "context_switch", "write_backward", "namespaces", "ksymbol", "bpf_event", "aux_output",
    "cgroup", "text_poke", "build_id", "inherit_thread", "remove_on_exec", "sigtrap"};
// clang-format on

// perf lists four of the fields out of the order of their bits, and leaves out TRANSACTION.
std::string sample_field_names(uint64_t fields) {
  constexpr uint64_t kGroups[] = {
      PERF_SAMPLE_WEIGHT - 1, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_DATA_SRC,
      PERF_SAMPLE_WEIGHT, ~uint64_t{PERF_SAMPLE_PHYS_ADDR - 1}};
  std::string names;
  for (const uint64_t group : kGroups) {
    const std::string part = bit_names(fields & group, kSampleFields, "|");
    append(names, "{}{}", names.empty() || part.empty() ? "" : "|", part);
  }
  return names;
}

// With no `equals`, each field has a line.
void append_fields(std::string& out, const perf_event_attr& attr, std::string_view equals) {
  const auto text = [&](std::string_view name, const std::string& value) {
    if (value.empty() || value == "0") return;
    if (equals.empty()) {
      append(out, "  {:<32} {}\n", name, value);
    } else {
      append(out, ", {}{}{}", name, equals, value);
    }
  };
  const auto number = [&](std::string_view name, auto value) { text(name, std::to_string(value)); };

  number("type", attr.type);
  number("size", attr.size);
  text("config", hex(attr.config));
  number("{ sample_period, sample_freq }", attr.sample_period);
  text("sample_type", sample_field_names(attr.sample_type));
  text("read_format", bit_names(attr.read_format, kReadFormats, "|"));
  auto flags = load<uint64_t>(reinterpret_cast<const uint8_t*>(&attr) +
                              offsetof(perf_event_attr, read_format) + sizeof attr.read_format);
  for (const std::string_view name : kFlags) {
    const int width = name == "precise_ip" ? 2 : 1;
    number(name, flags & ((1U << width) - 1));
    flags >>= width;
  }
  number("{ wakeup_events, wakeup_watermark }", attr.wakeup_events);
  number("bp_type", attr.bp_type);
  text("{ bp_addr, config1 }", hex(attr.config1));
  text("{ bp_len, config2 }", hex(attr.config2));
  text("branch_sample_type", bit_names(attr.branch_sample_type, kBranchFilters, "|"));
  text("sample_regs_user", hex(attr.sample_regs_user));
  number("sample_stack_user", attr.sample_stack_user);
  number("clockid", attr.clockid);
  text("sample_regs_intr", hex(attr.sample_regs_intr));
  number("aux_watermark", attr.aux_watermark);
  number("sample_max_stack", attr.sample_max_stack);
  number("aux_sample_size", attr.aux_sample_size);
  number("sig_data", attr.sig_data);
}

}  // namespace

void append_attr(std::string& out, const perf_event_attr& attr, std::string_view equals) {
  append_fields(out, attr, equals);
}

void append_attr_lines(std::string& out, const perf_event_attr& attr) {
  append_fields(out, attr, {});
}

}  // namespace branchline::perf_compat
