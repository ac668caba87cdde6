#include "code/block_store.h"

namespace branchline::code {

Block* BlockStore::find_or_add(Region* region, uint64_t offset, Exit exit) {
  if (size_t{3} * count_ > slots_.size()) grow();
  const uint32_t wanted = hash(region, offset);
  size_t at = first_slot(wanted);
  for (; slots_[at].number != 0; at = next_slot(at)) {
    if (slots_[at].hash != wanted) continue;
    const size_t index = slots_[at].number - 1;
    Block& block = slabs_[index / kBlocksInSlab][index % kBlocksInSlab];
    if (block.offset == offset && block.region == region) return &block;
  }
  if (count_ % kBlocksInSlab == 0) slabs_.emplace_back(huge_pages()).reserve(kBlocksInSlab);
  slots_[at] = {wanted, ++count_};
  return &slabs_.back().emplace_back(Block{.offset = offset, .exit = exit, .region = region});
}

void BlockStore::grow() {
  std::pmr::vector<Slot> old(4 * slots_.size(), huge_pages());
  slots_.swap(old);
  for (const Slot slot : old) {
    if (slot.number == 0) continue;
    size_t at = first_slot(slot.hash);
    while (slots_[at].number != 0) at = next_slot(at);
    slots_[at] = slot;
  }
}

}  // namespace branchline::code
