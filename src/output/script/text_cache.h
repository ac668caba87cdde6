#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/huge_pages.h"

namespace branchline::output::script {

// Remembers the text of each distinct branch or instruction, so that a line costs two copies.
// Each worker has its own. When it is full, it starts again.
class TextCache {
 public:
  struct Key {
    uint64_t ip = 0;
    uint64_t addr = 0;
    uint64_t memory_version = 0;
    const void* instruction = nullptr;
    uint64_t kind = 0;  // anything else that the text depends on; never 0 in use

    bool operator==(const Key&) const = default;
  };

  // The text is in three parts. For a call trace, indentation goes between the first two and
  // padding between the last two.
  struct alignas(64) Entry {
    Key key;
    uint32_t offset = 0;
    uint32_t lead = 0;
    uint32_t callee = 0;
    uint32_t size = 0;
  };

  // The entry for the key, or else an unused one, for store().
  Entry& find(const Key& key) {
    for (size_t slot = hash(key) >> shift_;; slot = (slot + 1) & (entries_.size() - 1)) {
      Entry& entry = entries_[slot];
      if (entry.key == key || entry.key.kind == 0) return entry;
    }
  }

  const Entry& store(const Key& key, std::string_view text, size_t lead, size_t callee);
  std::string_view text(const Entry& entry) const { return {&text_[entry.offset], entry.size}; }

 private:
  static constexpr int kFirstBits = 10;

  static uint64_t hash(const Key& key) {
    const uint64_t rest =
        key.kind + key.memory_version + reinterpret_cast<uintptr_t>(key.instruction);
    return (key.ip + key.addr * 0x10001 + (rest << 24)) * 0x9e3779b97f4a7c15;
  }

  std::pmr::vector<Entry> entries_{size_t{1} << kFirstBits, huge_pages()};
  int shift_ = 64 - kFirstBits;
  size_t used_ = 0;
  std::pmr::string text_{huge_pages()};
};

}  // namespace branchline::output::script
