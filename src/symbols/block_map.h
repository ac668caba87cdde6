#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "files/binary.h"

namespace branchline::symbols {

// Where the compiler's basic blocks lie: what clang's -fbasic-block-address-map writes.
struct BlockMap {
  struct Block {
    uint64_t start;  // a file offset
    uint32_t size;   // may be 0
    uint32_t id;     // the compiler's, within the function
    uint32_t function;
    bool is_entry;
    bool is_landing_pad;
    bool can_fall_through;

    uint64_t end() const { return start + size; }
  };

  std::vector<Block> blocks;      // by start
  std::vector<uint64_t> entries;  // the start of each function
  unsigned oldest_version = UINT32_MAX;
};

bool has_block_map(const files::Binary& binary);

// It has no blocks if the file has no map. Throws Error, with `name` for the file, if the map is
// damaged or of an unknown kind.
BlockMap read_block_map(const files::Binary& binary, const std::string& name);

}  // namespace branchline::symbols
