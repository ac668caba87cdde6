#pragma once

#include <cstdint>
#include <memory_resource>
#include <vector>

#include "base/huge_pages.h"
#include "base/prefetch.h"
#include "code/block.h"

namespace branchline::code {

// Owns blocks, which never move, and finds them by region and offset. Most are far from the cache,
// so a search reads only the one that it finds, and growing reads none.
class BlockStore {
 public:
  // A new block has only its place and `exit` set.
  Block* find_or_add(Region* region, uint64_t offset, Exit exit);
  // Starts to fetch what find_or_add() will read first.
  void expect(const Region* region, uint64_t offset) const {
    prefetch(&slots_[first_slot(hash(region, offset))]);
  }

 private:
  struct Slot {
    uint32_t hash = 0;
    uint32_t number = 0;  // of the block, from 1; 0 in a free slot
  };

  static constexpr size_t kBlocksInSlab = kHugePageSize / sizeof(Block);

  // Neighbours in the code get neighbouring slots, since they are looked up together.
  static uint32_t hash(const Region* region, uint64_t offset) {
    const uint64_t stretch = (offset >> 7) + reinterpret_cast<uintptr_t>(region);
    return (stretch * 0x9e3779b97f4a7c15 >> 32) + (offset & 127);
  }
  size_t first_slot(uint32_t hash) const { return hash / 4 & (slots_.size() - 1); }
  size_t next_slot(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }
  void grow();

  std::vector<std::pmr::vector<Block>> slabs_;
  std::pmr::vector<Slot> slots_{size_t{1} << 12, huge_pages()};
  uint32_t count_ = 0;
};

}  // namespace branchline::code
