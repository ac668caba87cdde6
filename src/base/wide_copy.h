#pragma once

// Copies in whole blocks, for short texts whose lengths cannot be predicted. Each may read and
// write up to kOverrun bytes past the end, so both buffers need that much to spare.

#include <cstddef>
#include <cstring>

namespace branchline::wide {

constexpr size_t kBlock = 32;
constexpr size_t kOverrun = 8 * kBlock;

// Takes the first `kBlocks` blocks without looking at `size`. Returns the end of the copy.
template <size_t kBlocks>
[[gnu::always_inline]] inline char* copy(char* to, const char* from, size_t size) {
  static_assert(kBlocks * kBlock <= kOverrun);
  using Block [[gnu::vector_size(kBlock)]] = char;
  const auto copy_block = [&](size_t at) __attribute__((always_inline)) {
    Block block;
    std::memcpy(&block, from + at, kBlock);
    std::memcpy(to + at, &block, kBlock);
  };
#pragma GCC unroll 8
  for (size_t block = 0; block < kBlocks; ++block) copy_block(block * kBlock);
  for (size_t at = kBlocks * kBlock; at < size; at += 2 * kBlock) {
    copy_block(at);
    copy_block(at + kBlock);
  }
  return to + size;
}

[[gnu::always_inline]] inline void fill(char* to, char byte, size_t size) {
  using Block [[gnu::vector_size(kBlock)]] = char;
  const Block block = Block{} + byte;
  for (size_t at = 0; at < size; at += 2 * kBlock) {
    std::memcpy(to + at, &block, kBlock);
    std::memcpy(to + at + kBlock, &block, kBlock);
  }
}

}  // namespace branchline::wide
