#pragma once

#include <cstdint>
#include <memory_resource>
#include <mutex>
#include <vector>

#include "base/huge_pages.h"
#include "base/prefetch.h"
#include "base/published.h"
#include "base/zeroed_array.h"
#include "trace/block.h"

namespace branchline::trace {

// Owns blocks, which never move, and finds them by region and offset, for any number of threads.
// Most are far from the cache, so a search reads only the one that it finds, and growing reads
// none.
class BlockStore {
 public:
  // The numbers that one thread gives to new blocks. So its blocks lie in the order that it met
  // them.
  struct Numbers {
    uint32_t next = 0;
    uint32_t end = 0;
  };

  explicit BlockStore(unsigned threads);
  ~BlockStore();

  // A new block has only its place, its number and `exit` set.
  Block* find_or_add(Region* region, uint64_t offset, isa::Exit exit, Numbers& numbers);
  // Starts to fetch what find_or_add() will read first.
  void expect(const Region* region, uint64_t offset) const {
    const uint32_t wanted = hash(region, offset);
    const Shard& shard = shards_[shard_of(wanted)];
    prefetch(shard.first + (wanted / 4 & shard.mask));
  }

  // For filling a block in.
  std::unique_lock<std::mutex> lock(const Block& block) {
    return lock(shards_[shard_of(hash(block.region, block.offset))]);
  }

 private:
  struct Slot {
    uint32_t hash = 0;
    uint32_t number = 0;  // of the block, from 1; 0 in a free slot
  };

  struct alignas(64) Shard {
    std::mutex mutex;
    std::pmr::vector<Slot> slots{huge_pages()};
    uint32_t count = 0;
    // For expect(), which takes no lock.
    Published<const Slot*> first;
    Published<uint32_t> mask;

    void grow();
  };

  static constexpr uint32_t kBlocksInSlab = kHugePageSize / sizeof(Block);

  // Neighbours in the code get neighbouring slots, since they are looked up together.
  static uint32_t hash(const Region* region, uint64_t offset) {
    const uint64_t stretch = (offset >> 7) + reinterpret_cast<uintptr_t>(region);
    return (stretch * 0x9e3779b97f4a7c15 >> 32) + (offset & 127);
  }
  size_t shard_of(uint32_t hash) const { return uint64_t{hash} * shards_.size() >> 32; }
  Block* numbered(uint32_t number) const {
    return slabs_[number / kBlocksInSlab] + number % kBlocksInSlab;
  }
  // There is one shard only for one thread.
  std::unique_lock<std::mutex> lock(Shard& shard) const {
    return shards_.size() == 1 ? std::unique_lock<std::mutex>() : std::unique_lock(shard.mutex);
  }
  Numbers take_numbers();

  std::vector<Shard> shards_;
  std::mutex numbers_mutex_;
  uint32_t numbers_taken_ = 0;
  ZeroedArray<Block*> slabs_{UINT32_MAX / kBlocksInSlab + 1};
};

}  // namespace branchline::trace
