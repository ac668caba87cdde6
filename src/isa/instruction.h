#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "isa/branch_flags.h"

namespace branchline::isa {

enum class InstructionSet : uint8_t {
  kOfImage,  // not stated by the trace, so the binary's class decides
  kX86Bits16,
  kX86Bits32,
  kX86Bits64,
  kA64,
  kA32,
  kT32,
  // The same, as trace units see them that report WFI and WFE like branches.
  kA64WithWaits,
  kA32WithWaits,
  kT32WithWaits,
};

constexpr bool is_arm(InstructionSet set) { return set >= InstructionSet::kA64; }
constexpr bool is_thumb(InstructionSet set) {
  return set == InstructionSet::kT32 || set == InstructionSet::kT32WithWaits;
}

// Where control goes after an instruction or a block.
enum class Exit : uint8_t {
  kConditional,
  kJump,  // also a call of the next instruction, which only fetches its own address
  kCall,
  kReturn,
  kIndirectJump,
  kIndirectCall,
  kFar,  // system calls, interrupts and segment changes: indirect, and never matched to returns
  kExchange,  // a direct call into another instruction set
  kRunOn,     // not a branch
  // The rest describe blocks only.
  kInvalid,    // no instruction starts here
  kUndecoded,  // not looked at yet
  kElsewhere,  // in another mapping, or not looked up yet
};

struct Instruction {
  uint8_t length = 0;
  Exit exit = Exit::kRunOn;
  BranchFlags flags = 0;
  int64_t displacement = 0;  // of a direct branch, from the next instruction
};

// The instruction that `bytes` start with, if they start with one.
std::optional<Instruction> decode_instruction(Bytes bytes, InstructionSet set);

// The same as text; for x86, in AT&T syntax.
std::string disassemble(Bytes bytes, uint64_t address, InstructionSet set);

}  // namespace branchline::isa
