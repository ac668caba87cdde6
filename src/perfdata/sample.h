#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"

namespace branchline::perfdata {

struct Event;

// The values of a record header's `misc` field.
enum class CpuMode : uint8_t { kUnknown, kKernel, kUser, kHypervisor, kGuestKernel, kGuestUser };

// Laid out as the kernel's perf_branch_entry, in host order.
struct BranchEntry {
  static constexpr uint64_t kMispredicted = 1, kPredicted = 2, kInTransaction = 4, kAborted = 8;

  uint64_t from;
  uint64_t to;
  uint64_t flags;
};

// Register values, one for each bit of `mask`, lowest first.
struct Registers {
  uint64_t abi = 0;  // PERF_SAMPLE_REGS_ABI_*; 0 if there are none
  uint64_t mask = 0;
  const uint64_t* values = nullptr;
};

// A sample's fields, or the few that identify any other record. The spans point into the record.
struct Sample {
  static constexpr uint64_t kNoTime = ~uint64_t{0};

  const Event* event = nullptr;
  uint64_t time = kNoTime;  // nanoseconds
  uint64_t ip = 0;
  uint64_t addr = 0;
  uint64_t period = 0;
  int32_t pid = -1;
  int32_t tid = -1;
  int32_t cpu = -1;
  uint16_t misc = 0;
  CpuMode mode = CpuMode::kUnknown;
  std::span<const uint64_t> callchain;  // innermost first, with the kernel's context markers
  std::span<const BranchEntry> branches;
  Bytes raw;
  Bytes aux;

  uint64_t id = 0;
  uint64_t stream_id = 0;
  uint64_t weight = 0;
  uint16_t instruction_latency = 0;
  uint16_t pipeline_cycles = 0;
  uint64_t data_src = 0;
  uint64_t transaction = 0;
  uint64_t phys_addr = 0;
  uint64_t cgroup = 0;
  uint64_t data_page_size = 0;
  uint64_t code_page_size = 0;
  std::span<const uint64_t> read;  // counter values, laid out by the event's read_format
  Registers user_registers;
  Registers interrupt_registers;
  Bytes user_stack;
};

// The values in Sample::read, or in a READ record.
struct Counters {
  struct Value {
    uint64_t count = 0;  // since the event was opened
    uint64_t id = 0;
    uint64_t lost = 0;
  };

  uint64_t time_enabled = 0;
  uint64_t time_running = 0;
  std::vector<Value> values;  // one for each event of the group
};

// Words that are missing read as 0.
Counters read_counters(std::span<const uint64_t> words, uint64_t read_format);

}  // namespace branchline::perfdata
