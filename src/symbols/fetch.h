#pragma once

#include "isa/instruction.h"
#include "symbols/resolver.h"

namespace branchline::symbols {

class Image;

struct Code {
  Bytes bytes;
  isa::InstructionSet set = isa::InstructionSet::kOfImage;
};

// `stated`, unless that leaves it to the image.
isa::InstructionSet instruction_set_for(const Image& image, isa::InstructionSet stated);

// The one instruction at a location. It has no bytes if there is none.
Code instruction_at(const Location& location);

}  // namespace branchline::symbols
