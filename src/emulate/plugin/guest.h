#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "emulate/block.h"

namespace branchline::emulate::plugin {

// Costs in quarters of a cycle. They give ordinary code about two instructions per cycle.
constexpr unsigned kMemoryCost = 2;
constexpr unsigned kBranchCost = 3;
constexpr unsigned kDivisionCost = 80;

struct Instruction {
  BranchKind kind = BranchKind::kNone;
  uint64_t target = 0;
  bool can_fault = false;
  unsigned quarter_cycles = 1;
};

enum class SystemCall : uint8_t {
  kOther,
  kMmap,
  kMunmap,
  kMremap,
  kSigaction,
  kSigreturn,
  kClone,
  kFork,  // or vfork, which QEMU turns into it
  kExecve,
  kExit,  // of a thread or a process
  kPrctl,
};

// Code that a kernel would supply, and that is therefore in no file.
enum class KernelCode : uint8_t {
  kNo,
  kSkipped,       // QEMU plays its effect without running any code
  kSignalReturn,  // QEMU's stand-in for the vDSO
};

// All that the plugin knows about the program's architecture.
struct Guest {
  // Nothing if the bytes are only the start of an instruction.
  std::optional<Instruction> (*describe)(Bytes bytes, uint64_t address);
  SystemCall (*system_call)(int64_t number);
  // For the address of a block that QEMU has just translated.
  KernelCode (*kernel_code)(uint64_t address);
  unsigned longest_instruction;
};

extern const Guest kX86Guest;
extern const Guest kAArch64Guest;

}  // namespace branchline::emulate::plugin
