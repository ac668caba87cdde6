#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "history/history.h"

namespace branchline::history {

// A copy of the running kernel's code, and the kallsyms that was taken with it.
struct KernelCore {
  struct Range {
    uint64_t start;
    uint64_t end;
  };

  Bytes bytes;  // an ELF core file
  std::vector<Range> ranges;
  std::string_view kallsyms;
};

// A stretch of kernel code after a TEXT_POKE, with all earlier changes to it. It reaches a whole
// instruction past the change on either side, so that no instruction is part old and part new.
struct Patch {
  static constexpr int16_t kUnchanged = -1;

  const File* original;
  uint64_t start;
  uint64_t position;  // of `start` in `original`, as in Mapping::file_offset
  std::vector<int16_t> bytes;

  auto operator<=>(const Patch&) const = default;
};

// Nothing if no code is mapped there.
std::optional<Patch> make_patch(const Layers& kernel, uint64_t address, Bytes new_bytes);

}  // namespace branchline::history
