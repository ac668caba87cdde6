#pragma once

#include <cstdint>
#include <deque>
#include <memory_resource>
#include <utility>
#include <vector>

#include "base/huge_pages.h"

namespace branchline::perf_compat::report {

// A hash table that only grows, and whose entries never move. They lie side by side in the order of
// insertion, which makes it much cheaper to fill, walk and free than std::unordered_set.
template <typename Entry>
class StableSet {
 public:
  // The entry of that hash which `matches`, or else a new one from make().
  template <typename Matches, typename Make>
  Entry& find(uint32_t hash, Matches matches, Make make) {
    size_t at = hash;
    for (; slot(at).number != 0; ++at) {
      if (slot(at).hash != hash) continue;
      if (Entry& entry = entries_[slot(at).number - 1]; matches(entry)) return entry;
    }
    Entry& entry = entries_.emplace_back(make());
    slot(at) = {hash, ++size_};
    if (size_t{size_} * 8 > slots_.size() * 5) grow();
    return entry;
  }

  size_t size() const { return size_; }
  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  struct Slot {
    uint32_t hash = 0;
    uint32_t number = 0;  // of the entry, from 1; 0 if the slot is free
  };

  Slot& slot(size_t at) { return slots_[at & (slots_.size() - 1)]; }

  void grow() {
    std::pmr::vector<Slot> slots(slots_.size() * 2, huge_pages());
    slots_.swap(slots);
    for (const Slot& old : slots) {
      if (old.number == 0) continue;
      size_t at = old.hash;
      while (slot(at).number != 0) ++at;
      slot(at) = old;
    }
  }

  std::pmr::monotonic_buffer_resource arena_{huge_pages()};
  std::pmr::deque<Entry> entries_{&arena_};
  std::pmr::vector<Slot> slots_{64, huge_pages()};
  uint32_t size_ = 0;
};

template <typename Key, typename Value, typename Hash>
class StableMap : public StableSet<std::pair<const Key, Value>> {
 public:
  using Entry = std::pair<const Key, Value>;

  // The entry of that key, made if there was none.
  Entry& operator[](const Key& key) {
    return this->find(
        Hash()(key), [&](const Entry& entry) { return entry.first == key; },
        [&] { return Entry(key, Value()); });
  }
};

}  // namespace branchline::perf_compat::report
