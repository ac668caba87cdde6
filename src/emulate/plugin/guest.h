#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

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
  bool switches_stack = false;  // or may: it sets the stack pointer to what need not be near
  unsigned quarter_cycles = 1;
};

struct Register {
  std::string_view name;
  unsigned word;  // its place in QEMU's state of the processor
};

// What the kernel saves for a signal handler.
struct SignalFrame {
  uint64_t address;  // of the interrupted instruction
  uint64_t stack;
  uint64_t* flags;  // uc_flags, in the program's memory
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
  // For the address of a block that QEMU has just translated.
  KernelCode (*kernel_code)(uint64_t address);
  unsigned longest_instruction;

  Register stack_pointer;
  Register first_argument;
  Register result;  // of a system call
  // Nothing unless there is one at `stack`.
  std::optional<SignalFrame> (*signal_frame)(uint64_t stack);
  // For the start of a handler. Null if no QEMU needs it.
  void (*align_signal_frame)();
};

extern const Guest kX86Guest;
extern const Guest kAArch64Guest;

}  // namespace branchline::emulate::plugin
