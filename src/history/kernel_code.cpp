#include "history/kernel_code.h"

#include <algorithm>

#include "history/address_space.h"

namespace branchline::history {

std::optional<Patch> make_patch(const Layers& kernel, uint64_t address, Bytes new_bytes) {
  constexpr uint64_t kLongestInstruction = 15;
  const Mapping under = AddressSpace::find(kernel.mapped, address);
  if (under.file == nullptr || new_bytes.empty()) return std::nullopt;
  const uint64_t start = address - std::min(address - under.start, kLongestInstruction);
  const uint64_t end =
      address + std::min(under.end - address, new_bytes.size() + kLongestInstruction);
  Patch patch{under.file, start, under.file_offset + (start - under.start),
              std::vector(end - start, Patch::kUnchanged)};

  for (uint64_t at = start; at < end;) {
    const Mapping earlier = AddressSpace::find_or_gap(kernel.changed, at);
    const uint64_t size = std::min(earlier.end, end) - at;
    if (earlier.file != nullptr) {
      const Patch& source = *earlier.file->patch;
      std::copy_n(&source.bytes[at - source.start], size, &patch.bytes[at - start]);
    }
    at += size;
  }
  std::copy_n(new_bytes.begin(), std::min<uint64_t>(new_bytes.size(), end - address),
              &patch.bytes[address - start]);
  return patch;
}

}  // namespace branchline::history
