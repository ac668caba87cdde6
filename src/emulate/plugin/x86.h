#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "emulate/block.h"

// All that the plugin knows about the program's architecture.
namespace branchline::emulate::plugin {

struct Instruction {
  BranchKind kind = BranchKind::kNone;
  uint64_t target = 0;
  bool can_fault = false;
  unsigned quarter_cycles = 1;
};

// Nothing if the bytes are only the start of an instruction.
std::optional<Instruction> describe(Bytes bytes, uint64_t address);

constexpr unsigned kLongestInstruction = 15;
// QEMU plays the vsyscall page, which lies above this, without any code.
constexpr uint64_t kEndOfUserSpace = uint64_t{1} << 47;

enum class SystemCall : int64_t {
  kMmap = 9,
  kMunmap = 11,
  kSigaction = 13,
  kSigreturn = 15,
  kMremap = 25,
  kClone = 56,
  kFork = 57,
  kVfork = 58,
  kExecve = 59,
  kExit = 60,
  kPrctl = 157,
  kExitGroup = 231,
};

}  // namespace branchline::emulate::plugin
