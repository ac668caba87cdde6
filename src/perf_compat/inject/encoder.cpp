#include "perf_compat/inject/encoder.h"

#include <array>
#include <bit>

#include "perfdata/event.h"

namespace branchline::perf_compat::inject {

using perfdata::RecordHeader;
using perfdata::RecordType;

size_t Encoder::open() {
  add(RecordHeader{});
  return bytes_.size() - sizeof(RecordHeader);
}

// The largest stacks that --itrace allows take half of what a record can hold.
void Encoder::close(size_t start, RecordType type, uint16_t misc) {
  const RecordHeader header{type, misc, static_cast<uint16_t>(bytes_.size() - start)};
  std::memcpy(&bytes_[start], &header, sizeof header);
}

void Encoder::add_sample(const perfdata::Sample& sample) {
  const perfdata::Event& event = *sample.event;
  constexpr uint64_t kNothing = 0;
  const size_t start = open();
  const auto field = [&](uint64_t bit, const auto&... values) {
    if (event.has(bit)) add(values...);
  };
  field(PERF_SAMPLE_IDENTIFIER, sample.id);
  field(PERF_SAMPLE_IP, sample.ip);
  field(PERF_SAMPLE_TID, sample.pid, sample.tid);
  field(PERF_SAMPLE_TIME, sample.time);
  field(PERF_SAMPLE_ADDR, sample.addr);
  field(PERF_SAMPLE_ID, sample.id);
  field(PERF_SAMPLE_STREAM_ID, sample.stream_id);
  field(PERF_SAMPLE_CPU, sample.cpu, uint32_t{0});
  field(PERF_SAMPLE_PERIOD, sample.period);
  if (event.has(PERF_SAMPLE_READ)) add_no_counters(event.attr.read_format);
  if (event.has(PERF_SAMPLE_CALLCHAIN)) {
    add(uint64_t{sample.callchain.size()});
    add_array(sample.callchain);
  }
  if (event.has(PERF_SAMPLE_RAW)) {
    const uint32_t padded = (sample.raw.size() + 3) / 8 * 8 + 4;
    add(padded);
    add_array(sample.raw);
    bytes_.resize(bytes_.size() + padded - sample.raw.size());
  }
  if (event.has(PERF_SAMPLE_BRANCH_STACK)) add_branches(sample);
  field(PERF_SAMPLE_REGS_USER, kNothing);
  field(PERF_SAMPLE_STACK_USER, kNothing);
  field(PERF_SAMPLE_WEIGHT, sample.weight);
  field(PERF_SAMPLE_WEIGHT_STRUCT, sample.weight | uint64_t{sample.instruction_latency} << 32 |
                                       uint64_t{sample.pipeline_cycles} << 48);
  field(PERF_SAMPLE_DATA_SRC, sample.data_src);
  field(PERF_SAMPLE_TRANSACTION, sample.transaction);
  if (event.has(PERF_SAMPLE_REGS_INTR)) {
    add_registers(sample.interrupt_registers, event.attr.sample_regs_intr);
  }
  field(PERF_SAMPLE_PHYS_ADDR, sample.phys_addr);
  for (const uint64_t bit : {PERF_SAMPLE_CGROUP, PERF_SAMPLE_DATA_PAGE_SIZE,
                             PERF_SAMPLE_CODE_PAGE_SIZE, PERF_SAMPLE_AUX}) {
    field(bit, kNothing);
  }
  close(start, RecordType::kSample, static_cast<uint16_t>(sample.mode));
}

void Encoder::add_no_counters(uint64_t read_format) {
  constexpr uint64_t kTimes = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  const bool is_group = (read_format & PERF_FORMAT_GROUP) != 0;
  const int words = 1 + std::popcount(is_group ? read_format & kTimes : read_format);
  bytes_.resize(bytes_.size() + words * sizeof(uint64_t));
}

// A record has all that its event asks for, so those that are missing become 0.
void Encoder::add_registers(const perfdata::Registers& registers, uint64_t wanted) {
  add(registers.abi);
  const uint64_t* next = registers.values;
  for (; registers.abi != PERF_SAMPLE_REGS_ABI_NONE && wanted != 0; wanted &= wanted - 1) {
    add((registers.mask & wanted & -wanted) != 0 ? *next++ : 0);
  }
}

void Encoder::add_branches(const perfdata::Sample& sample) {
  constexpr uint64_t kNoHardwareIndex = ~uint64_t{0};
  add(uint64_t{sample.branches.size()});
  if ((sample.event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) {
    add(kNoHardwareIndex);
  }
  if (branch_flags_ == 0) return add_array(sample.branches);
  for (const auto [from, to, flags] : sample.branches) {
    add(perfdata::BranchEntry{from, to, flags | branch_flags_});
  }
}

void Encoder::add_error(const perfdata::AuxtraceError& error) {
  constexpr uint32_t kFormatWithTime = 1;
  std::array<char, 64> message{};
  error.message.copy(message.data(), message.size() - 1);
  const size_t start = open();
  add(error.type, error.code, error.cpu, error.pid, error.tid, kFormatWithTime, error.ip,
      error.time, message);
  close(start, RecordType::kAuxtraceError, 0);
}

void Encoder::copy(const perfdata::Record& record, Bytes trace) {
  if (trace.empty()) return add_array(record.bytes);
  const size_t start = bytes_.size();
  add_array(Bytes(record.bytes.data(), trace.data() - sizeof(uint64_t)));
  add(uint64_t{0});  // the size of the trace
  close(start, record.type, record.misc);
}

}  // namespace branchline::perf_compat::inject
