#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/huge_pages.h"
#include "query/calls/pieces.h"

namespace branchline::query::contexts {

// How often each piece of code ran in each context. Each worker has its own.
class PieceCounts {
 public:
  struct Entry {
    uint64_t key;
    uint64_t count;  // 0 in a free slot

    uint32_t context() const { return key >> 32; }
    uint32_t code() const { return key; }
  };

  // `contexts` is by transfer.
  void add(std::span<const calls::Piece> pieces, std::span<const uint32_t> contexts);
  std::span<const Entry> slots() const { return slots_; }

 private:
  static constexpr int kFirstBits = 12;

  void grow();

  std::pmr::vector<Entry> slots_{size_t{1} << kFirstBits, huge_pages()};
  int shift_ = 64 - kFirstBits;
  size_t used_ = 0;
};

}  // namespace branchline::query::contexts
