#include "perf_compat/inject/encoder.h"

#include <array>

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
  field(PERF_SAMPLE_WEIGHT, sample.weight);
  field(PERF_SAMPLE_WEIGHT_STRUCT, sample.weight | uint64_t{sample.instruction_latency} << 32 |
                                       uint64_t{sample.pipeline_cycles} << 48);
  field(PERF_SAMPLE_DATA_SRC, sample.data_src);
  field(PERF_SAMPLE_PHYS_ADDR, sample.phys_addr);
  close(start, RecordType::kSample, static_cast<uint16_t>(sample.mode));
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
