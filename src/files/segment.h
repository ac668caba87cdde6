#pragma once

#include <cstdint>

namespace branchline::files {

// A loadable segment of an ELF file.
struct Segment {
  uint64_t address;
  uint64_t file_offset;
  uint64_t file_size;
  uint64_t memory_size;
  bool executable;
};

}  // namespace branchline::files
