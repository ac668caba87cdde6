#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "isa/instruction.h"

// What instruction.h does for A64, A32 and T32.
namespace branchline::isa {

// Arm trace has a bit for each waypoint: every branch, and a few other instructions such as ISB.
// Those others end a block as conditional branches to the next instruction, without any flags.
std::optional<Instruction> decode_arm(Bytes bytes, InstructionSet set);

std::string disassemble_arm(Bytes bytes, uint64_t address, InstructionSet set);

// Where a direct branch between A32 and T32 leads. Bit 0 is set for T32.
uint64_t exchange_target(Bytes instruction, uint64_t address, InstructionSet set);

bool is_supervisor_call(Bytes instruction, InstructionSet set);

}  // namespace branchline::isa
