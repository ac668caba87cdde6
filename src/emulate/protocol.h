#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "emulate/block.h"
#include "perfdata/writer.h"

// What the simulated machine asks of its trace hardware. Times are in cycles.
namespace branchline::emulate {

// The cores and the time stamp counter all run at 3 GHz: ns = cycles * kTimeMult >> kTimeShift.
constexpr uint64_t kCyclesPerSecond = 3'000'000'000;
constexpr uint64_t kTimeShift = 31;
constexpr uint64_t kTimeMult = (uint64_t{1'000'000'000} << kTimeShift) / kCyclesPerSecond + 1;

constexpr uint64_t cycles_in(uint64_t nanoseconds) {
  return nanoseconds * (kCyclesPerSecond / 1'000'000'000);
}

// Enough to keep the order of two things when their times are rounded to nanoseconds.
constexpr uint64_t kCyclesApart = 30;

struct TaskId {
  int32_t pid;
  int32_t tid;
};

struct Branch {
  uint64_t time;
  uint64_t from;
  uint64_t to;
  uint8_t size;  // of the instruction
  BranchKind kind;

  uint64_t next() const { return from + size; }
};

// Why a thread left user space, if not for a system call.
enum class Cause : uint8_t { kInterrupt, kDataFault, kUndefinedInstruction, kBreakpoint };

// The trace unit of one CPU or thread. It traces user space only.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // A traced thread is switched in or out. It is in the kernel. `cpu` is an index.
  virtual void start(uint64_t time, size_t cpu, int32_t tid) = 0;
  virtual void stop(uint64_t time) = 0;
  // Gives the exact time, so that a decoder puts what follows after the records before it.
  virtual void restate_time(uint64_t time) = 0;

  virtual void enter_user(uint64_t time, uint64_t address) = 0;
  virtual void run(std::span<const Branch> branches) = 0;
  virtual void system_call(uint64_t time, uint64_t next) = 0;
  // The instruction at `address` has not run.
  virtual void interrupt(uint64_t time, uint64_t address, Cause cause) = 0;

  // Hands over the trace so far: whole packets, in a multiple of 8 bytes.
  virtual std::vector<uint8_t> take() = 0;
  // The bytes that take() has yet to give.
  virtual size_t piece_size() const = 0;
};

// A kind of trace hardware, with its settings.
class Protocol {
 public:
  virtual ~Protocol() = default;

  struct Description {
    std::string event;  // as the user wrote it
    std::string pmu;
    uint32_t pmu_type;
    uint64_t config;
    std::string architecture;
    std::string cpuid;
    bool timed;
    // Trace collects in a sink, which all CPUs share unless recording is per thread. A source's
    // trace gets there when the source stops, and Encoder::take() gives all that is in it.
    bool has_sink = false;
    uint64_t sync_period = 0;  // in bytes
  };
  virtual Description describe() const = 0;
  virtual perfdata::Payload auxtrace_info(bool per_cpu) const = 0;
  virtual std::unique_ptr<Encoder> make_encoder() const = 0;
};

}  // namespace branchline::emulate
