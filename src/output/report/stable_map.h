#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

namespace branchline::output::report {

// A hash map that only grows, and whose entries never move. They lie side by side in the order of
// insertion, which makes it much cheaper to fill, walk and free than std::unordered_map.
template <typename Key, typename Value, typename Hash>
class StableMap {
 public:
  using Entry = std::pair<const Key, Value>;

  // The entry of that key, made if there was none.
  Entry& operator[](const Key& key) {
    const auto hash = static_cast<uint32_t>(Hash()(key));
    size_t at = hash;
    for (; slot(at).number != 0; ++at) {
      if (slot(at).hash != hash) continue;
      if (Entry& entry = entries_[slot(at).number - 1]; entry.first == key) return entry;
    }
    Entry& entry = entries_.emplace_back(key, Value());
    slot(at) = {hash, static_cast<uint32_t>(entries_.size())};
    if (entries_.size() * 2 > slots_.size()) grow();
    return entry;
  }

  size_t size() const { return entries_.size(); }
  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }

 private:
  struct Slot {
    uint32_t hash = 0;
    uint32_t number = 0;  // of the entry, from 1; 0 if the slot is free
  };

  Slot& slot(size_t at) { return slots_[at & (slots_.size() - 1)]; }

  void grow() {
    for (const Slot& old : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (old.number == 0) continue;
      size_t at = old.hash;
      while (slot(at).number != 0) ++at;
      slot(at) = old;
    }
  }

  std::deque<Entry> entries_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);
};

}  // namespace branchline::output::report
