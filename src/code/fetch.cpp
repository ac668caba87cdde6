#include "code/fetch.h"

#include <elf.h>

#include "code/image.h"

namespace branchline::code {

InstructionSet instruction_set_for(const Image& image, InstructionSet stated) {
  if (stated != InstructionSet::kOfImage) return stated;
  if (image.machine() == EM_AARCH64) return InstructionSet::kA64;
  if (image.machine() == EM_ARM) return InstructionSet::kA32;
  return image.is_64_bit() ? InstructionSet::kX86Bits64 : InstructionSet::kX86Bits32;
}

Code instruction_at(const Location& location) {
  if (location.image == nullptr) return {};
  const Image& image = *location.image;
  const uint64_t offset = image.offset_of(location.mapping, location.address);
  if (offset >= image.bytes().size()) return {};
  const Bytes bytes = image.bytes().subspan(offset);
  const InstructionSet set = instruction_set_for(image, InstructionSet::kOfImage);
  const auto instruction = decode_instruction(bytes, set);
  return {bytes.first(instruction ? instruction->length : 0), set};
}

}  // namespace branchline::code
