#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/huge_pages.h"
#include "base/prefetch.h"
#include "base/wide_copy.h"
#include "isa/branch_flags.h"
#include "perfdata/sample.h"

namespace branchline::perf_compat::script {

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

  static uint64_t kind(size_t event, perfdata::CpuMode mode, isa::BranchFlags flags) {
    return (event + 1) << 24 | static_cast<uint64_t>(mode) << 16 | flags;
  }

  // The text is in three parts. For a call trace, indentation goes between the first two and
  // padding between the last two.
  struct Text {
    uint32_t offset;  // in characters()
    uint32_t lead;
    uint32_t callee;
    uint32_t size;
  };
  struct alignas(64) Entry {
    Key key;
    Text text{};
  };

  // Beyond a few, the workers' caches share a fixed amount of memory.
  explicit TextCache(unsigned workers)
      : most_entries_(kMostEntries / sharers(workers)), most_text_(kMostText / sharers(workers)) {}

  // Call it before storing up to `count` entries. Only this makes earlier texts invalid.
  void make_room(size_t count) {
    if (2 * (used_ + count) > most_entries_ || characters_.size() > most_text_) start_again();
  }

  void expect(const Key& key) const { prefetch(&entries_[hash(key) >> shift_]); }
  // The entry for the key, or else an unused one, for store().
  Entry& find(const Key& key) {
    for (size_t slot = hash(key) >> shift_;; slot = (slot + 1) & mask_) {
      Entry& entry = entries_[slot];
      if (entry.key == key || entry.key.kind == 0) return entry;
    }
  }

  const Entry& store(const Key& key, std::string_view text, size_t lead, size_t callee);
  // There is room to overrun them with a wide copy.
  const char* characters() const { return characters_.data(); }

 private:
  static constexpr size_t kFirstEntries = size_t{1} << 9;
  static constexpr size_t kGrowth = 8;
  static constexpr size_t kMostEntries = size_t{1} << 18;
  static constexpr size_t kMostText = size_t{24} << 20;

  static size_t sharers(unsigned workers) { return std::bit_ceil(std::min(workers / 3, 8U)); }

  static uint64_t hash(const Key& key) {
    const uint64_t rest =
        key.kind + key.memory_version + reinterpret_cast<uintptr_t>(key.instruction);
    return (key.ip + key.addr * 0x10001 + (rest << 24)) * 0x9e3779b97f4a7c15;
  }

  void start_again();
  void grow();

  size_t most_entries_;
  size_t most_text_;
  std::pmr::vector<Entry> entries_{kFirstEntries, huge_pages()};
  uint64_t mask_ = kFirstEntries - 1;
  int shift_ = std::countl_zero(mask_);
  size_t used_ = 0;
  std::pmr::string characters_ = std::pmr::string(wide::kOverrun, ' ', huge_pages());
};

}  // namespace branchline::perf_compat::script
