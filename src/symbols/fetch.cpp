#include "symbols/fetch.h"

#include <elf.h>

#include "symbols/image.h"

namespace branchline::symbols {

isa::InstructionSet instruction_set_for(const Image& image, isa::InstructionSet stated) {
  if (stated != isa::InstructionSet::kOfImage) return stated;
  if (image.machine() == EM_AARCH64) return isa::InstructionSet::kA64;
  if (image.machine() == EM_ARM) return isa::InstructionSet::kA32;
  return image.is_64_bit() ? isa::InstructionSet::kX86Bits64 : isa::InstructionSet::kX86Bits32;
}

Code instruction_at(const Location& location) {
  if (location.image == nullptr) return {};
  const Image& image = *location.image;
  const uint64_t offset = image.offset_of(location.mapping, location.address);
  if (offset >= image.bytes().size()) return {};
  const Bytes bytes = image.bytes().subspan(offset);
  const isa::InstructionSet set = instruction_set_for(image, isa::InstructionSet::kOfImage);
  const auto instruction = isa::decode_instruction(bytes, set);
  return {bytes.first(instruction ? instruction->length : 0), set};
}

}  // namespace branchline::symbols
