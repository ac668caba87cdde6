#include "symbols/patch.h"

#include "symbols/image.h"

namespace branchline::symbols {

std::vector<uint8_t> apply_patch(const history::Patch& patch, const Image& original) {
  constexpr uint8_t kUndefined = 0x06;  // on x86-64, and four of them on AArch64
  const Bytes file = original.bytes();
  const uint64_t offset = original.offset_of({patch.start, 0, patch.position}, patch.start);
  const Bytes old = offset < file.size() ? file.subspan(offset) : Bytes();
  std::vector<uint8_t> code(patch.bytes.size(), kUndefined);
  for (size_t i = 0; i < code.size(); ++i) {
    if (patch.bytes[i] != history::Patch::kUnchanged) {
      code[i] = patch.bytes[i];
    } else if (i < old.size()) {
      code[i] = old[i];
    }
  }
  return code;
}

}  // namespace branchline::symbols
