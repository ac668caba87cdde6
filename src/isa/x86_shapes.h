#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "isa/instruction.h"

namespace branchline::isa {

// Gives what decode_instruction() gives for 64-bit x86 code, about ten times as fast. Instructions
// with the same prefix and opcode differ only in how they address memory, so it asks about the
// first of each shape and works out the rest.
class X86Shapes {
 public:
  std::optional<Instruction> decode(Bytes bytes);

 private:
  struct Shape {
    BranchFlags flags = 0;
    Exit exit = Exit::kUndecoded;
    uint8_t operand_size = 0;  // of what follows the address: an immediate or a displacement
  };

  static constexpr size_t kShapeCount = size_t{1} << 16;

  std::vector<Shape> shapes_;
};

}  // namespace branchline::isa
