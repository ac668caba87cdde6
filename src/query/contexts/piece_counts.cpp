#include "query/contexts/piece_counts.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/prefetch.h"

namespace branchline::query::contexts {
namespace {

using PieceEntry = PieceCounts::Entry;

size_t first_slot_of(uint64_t key, int shift) { return key * 0x9e3779b97f4a7c15 >> shift; }

PieceEntry& entry_of(PieceEntry* slots, int shift, uint64_t key) {
  for (size_t slot = first_slot_of(key, shift);; slot = (slot + 1) & (UINT64_MAX >> shift)) {
    if (slots[slot].key == key || slots[slot].count == 0) [[likely]]
      return slots[slot];
  }
}

}  // namespace

// The slots of a whole group are fetched before any is used, so that cache misses overlap.
void PieceCounts::add(std::span<const calls::Piece> pieces, std::span<const uint32_t> contexts) {
  constexpr size_t kGroup = 128;
  std::array<uint64_t, kGroup> keys{};
  while (!pieces.empty()) {
    if (2 * (used_ + kGroup) > slots_.size()) grow();
    Entry* const slots = slots_.data();
    const int shift = shift_;
    const size_t count = std::min(pieces.size(), kGroup);
    for (size_t i = 0; i < count; ++i) {
      keys[i] = uint64_t{contexts[pieces[i].after]} << 32 | pieces[i].code;
      prefetch(&slots[first_slot_of(keys[i], shift)]);
    }
    size_t added = 0;
    for (const uint64_t key : std::span(keys).first(count)) {
      Entry& first = slots[first_slot_of(key, shift)];
      if (first.key != key) [[unlikely]] {
        // What ran is likely to run again soon. The entry that gives way moves further along a row
        // of used slots, where a search still finds it.
        Entry& found = entry_of(slots, shift, key);
        found.key = key;
        std::swap(found, first);
      }
      added += first.count == 0 ? 1 : 0;
      ++first.count;
    }
    used_ += added;
    pieces = pieces.subspan(count);
  }
}

void PieceCounts::grow() {
  const auto old = std::exchange(slots_, std::pmr::vector<Entry>(2 * slots_.size(), huge_pages()));
  --shift_;
  for (const Entry& entry : old) {
    if (entry.count != 0) entry_of(slots_.data(), shift_, entry.key) = entry;
  }
}

}  // namespace branchline::query::contexts
