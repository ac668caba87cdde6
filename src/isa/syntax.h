#pragma once

#include <cstdint>
#include <string>

#include "isa/instruction.h"

namespace branchline::isa {

// Of x86. Arm has only one.
enum class Syntax : uint8_t { kAtt, kIntel };

std::string disassemble(Bytes bytes, uint64_t address, InstructionSet set, Syntax syntax);

}  // namespace branchline::isa
