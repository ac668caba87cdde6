#include "trace/block_store.h"

#include <algorithm>
#include <utility>

namespace branchline::trace {
namespace {

constexpr unsigned kMostShards = 64;

}  // namespace

BlockStore::BlockStore(unsigned threads) : shards_(std::min(8 * threads - 7, kMostShards)) {
  for (Shard& shard : shards_) shard.grow();
}

BlockStore::~BlockStore() {
  for (size_t slab = 0; slab * kBlocksInSlab < numbers_taken_; ++slab) {
    huge_pages()->deallocate(slabs_[slab], kHugePageSize);
  }
}

Block* BlockStore::find_or_add(Region* region, uint64_t offset, isa::Exit exit, Numbers& numbers) {
  const uint32_t wanted = hash(region, offset);
  Shard& shard = shards_[shard_of(wanted)];
  const std::unique_lock held = lock(shard);
  if (size_t{3} * shard.count > shard.slots.size()) shard.grow();
  const size_t mask = shard.slots.size() - 1;
  size_t at = wanted / 4 & mask;
  for (; shard.slots[at].number != 0; at = (at + 1) & mask) {
    if (shard.slots[at].hash != wanted) continue;
    Block* const block = numbered(shard.slots[at].number - 1);
    if (block->offset == offset && block->region == region) return block;
  }
  if (numbers.next == numbers.end) numbers = take_numbers();
  const uint32_t number = numbers.next++;
  shard.slots[at] = {wanted, number + 1};
  ++shard.count;
  return new (numbered(number))
      Block{.offset = offset, .exit = exit, .number = number, .region = region};
}

BlockStore::Numbers BlockStore::take_numbers() {
  constexpr uint32_t kAtOnce = 256;
  const std::lock_guard lock(numbers_mutex_);
  if (numbers_taken_ % kBlocksInSlab == 0) {
    slabs_[numbers_taken_ / kBlocksInSlab] =
        static_cast<Block*>(huge_pages()->allocate(kHugePageSize));
  }
  const uint32_t first = std::exchange(numbers_taken_, numbers_taken_ + kAtOnce);
  return {first, numbers_taken_};
}

void BlockStore::Shard::grow() {
  constexpr size_t kFirstSlots = 1024;
  std::pmr::vector<Slot> old(std::max(4 * slots.size(), kFirstSlots), huge_pages());
  slots.swap(old);
  const size_t last = slots.size() - 1;
  for (const Slot slot : old) {
    if (slot.number == 0) continue;
    size_t at = slot.hash / 4 & last;
    while (slots[at].number != 0) at = (at + 1) & last;
    slots[at] = slot;
  }
  first = slots.data();
  mask = last;
}

}  // namespace branchline::trace
