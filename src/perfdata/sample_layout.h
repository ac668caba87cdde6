#pragma once

#include <bit>
#include <cstdint>

#include "perfdata/event.h"
#include "perfdata/record.h"
#include "perfdata/sample.h"

// The layout of a sample, stated once for two kinds of reader: Fields, and one that swaps each
// field into host order as it goes.
namespace branchline::perfdata {

// The size of the sample_id that ends each kernel record other than a sample.
inline size_t trailer_size(const Event& event) {
  constexpr uint64_t kFields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                               PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
  return event.attr.sample_id_all ? 8 * std::popcount(event.attr.sample_type & kFields) : 0;
}

template <typename Reader>
void read_identity(Reader& in, const Event& event, bool with_addr, Sample& sample) {
  if (event.has(PERF_SAMPLE_TID)) {
    sample.pid = in.i32();
    sample.tid = in.i32();
  }
  if (event.has(PERF_SAMPLE_TIME)) sample.time = in.u64();
  if (with_addr && event.has(PERF_SAMPLE_ADDR)) sample.addr = in.u64();
  if (event.has(PERF_SAMPLE_ID)) sample.id = in.u64();
  if (event.has(PERF_SAMPLE_STREAM_ID)) sample.stream_id = in.u64();
  if (event.has(PERF_SAMPLE_CPU)) {
    sample.cpu = in.i32();
    in.u32();
  }
}

template <typename Reader>
void read_trailer(Reader& in, const Event& event, Sample& sample) {
  read_identity(in, event, false, sample);
  if (event.has(PERF_SAMPLE_IDENTIFIER)) sample.id = in.u64();
}

template <typename Reader>
std::span<const uint64_t> read_counter_words(Reader& in, uint64_t format) {
  const uint64_t* start = in.template array<uint64_t>(0).data();
  const uint64_t times =
      std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
  const uint64_t value_size = 1 + std::popcount(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
  const uint64_t values = (format & PERF_FORMAT_GROUP) != 0 ? in.u64() : 1;
  if (values > UINT16_MAX) in.fail_short();
  const auto rest = in.template array<uint64_t>(times + values * value_size);
  return {start, rest.data() + rest.size()};
}

template <typename Reader>
std::span<const BranchEntry> read_branch_stack(Reader& in, uint64_t branch_sample_type) {
  constexpr uint64_t kWithCounters = 1 << 19;  // PERF_SAMPLE_BRANCH_COUNTERS, since Linux 6.8
  const uint64_t count = in.u64();
  if ((branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) in.u64();
  const auto branches = in.template array<BranchEntry>(count);
  if ((branch_sample_type & kWithCounters) != 0) in.template array<uint64_t>(count);
  return branches;
}

template <typename Reader>
Registers read_registers(Reader& in, uint64_t mask) {
  const uint64_t abi = in.u64();
  if (abi == PERF_SAMPLE_REGS_ABI_NONE) return {};
  return {abi, mask, in.template array<uint64_t>(std::popcount(mask)).data()};
}

template <typename Reader>
Bytes read_user_stack(Reader& in) {
  const Bytes space = in.bytes(in.u64());
  if (space.empty()) return space;
  const uint64_t used = in.u64();
  if (used > space.size()) in.fail_short();
  return space.first(used);
}

template <typename Reader>
void read_sample(Reader& in, const Event& event, Sample& sample) {
  const perf_event_attr& attr = event.attr;
  if (event.has(PERF_SAMPLE_IDENTIFIER)) sample.id = in.u64();
  if (event.has(PERF_SAMPLE_IP)) sample.ip = in.u64();
  read_identity(in, event, true, sample);
  if (event.has(PERF_SAMPLE_PERIOD)) sample.period = in.u64();
  if (event.has(PERF_SAMPLE_READ)) sample.read = read_counter_words(in, attr.read_format);
  if (event.has(PERF_SAMPLE_CALLCHAIN)) sample.callchain = in.template array<uint64_t>(in.u64());
  if (event.has(PERF_SAMPLE_RAW)) sample.raw = in.bytes(in.u32());
  if (event.has(PERF_SAMPLE_BRANCH_STACK)) {
    sample.branches = read_branch_stack(in, attr.branch_sample_type);
  }
  if (event.has(PERF_SAMPLE_REGS_USER)) {
    sample.user_registers = read_registers(in, attr.sample_regs_user);
  }
  if (event.has(PERF_SAMPLE_STACK_USER)) sample.user_stack = read_user_stack(in);
  if (event.has(PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT)) sample.weight = in.u64();
  if (event.has(PERF_SAMPLE_WEIGHT_STRUCT)) {
    sample.instruction_latency = sample.weight >> 32;
    sample.pipeline_cycles = sample.weight >> 48;
    sample.weight &= UINT32_MAX;
  }
  if (event.has(PERF_SAMPLE_DATA_SRC)) sample.data_src = in.u64();
  if (event.has(PERF_SAMPLE_TRANSACTION)) sample.transaction = in.u64();
  if (event.has(PERF_SAMPLE_REGS_INTR)) {
    sample.interrupt_registers = read_registers(in, attr.sample_regs_intr);
  }
  if (event.has(PERF_SAMPLE_PHYS_ADDR)) sample.phys_addr = in.u64();
  if (event.has(PERF_SAMPLE_CGROUP)) sample.cgroup = in.u64();
  if (event.has(PERF_SAMPLE_DATA_PAGE_SIZE)) sample.data_page_size = in.u64();
  if (event.has(PERF_SAMPLE_CODE_PAGE_SIZE)) sample.code_page_size = in.u64();
  if (event.has(PERF_SAMPLE_AUX)) sample.aux = in.bytes(in.u64());
}

// All fields of a kernel record in host order.
Sample parse_sample(const Record& record, const Event& event);

// Its time alone, or Sample::kNoTime.
uint64_t parse_time(const Record& record, const Event& event);

}  // namespace branchline::perfdata
