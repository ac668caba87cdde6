#pragma once

#include "code/instruction.h"
#include "code/resolver.h"

namespace branchline::code {

class Image;

struct Code {
  Bytes bytes;
  InstructionSet set = InstructionSet::kOfImage;
};

// `stated`, unless that leaves it to the image.
InstructionSet instruction_set_for(const Image& image, InstructionSet stated);

// The one instruction at a location. It has no bytes if there is none.
Code instruction_at(const Location& location);

}  // namespace branchline::code
