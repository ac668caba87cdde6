#pragma once

// Where PADs and CYCs fall among the packets cannot be predicted. A loop over the bits of a mask
// never meets them, so its branches follow only the program.

#include <array>
#include <cstddef>
#include <cstdint>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "base/bytes.h"

namespace branchline::formats::pt {

constexpr size_t kMaskedBytes = 64;

// A bit for each of `size` bytes, at most kMaskedBytes, whose bits in `tested` equal `value`.
// It reads up to 15 bytes more.
inline uint64_t mask_of_bytes(const uint8_t* bytes, size_t size, uint8_t tested, uint8_t value) {
  uint64_t mask = 0;
#if defined(__SSE2__)
  const auto take = [&](size_t at) {
    const __m128i some = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + at));
    const __m128i equal =
        _mm_cmpeq_epi8(_mm_and_si128(some, _mm_set1_epi8(tested)), _mm_set1_epi8(value));
    mask |= static_cast<uint64_t>(_mm_movemask_epi8(equal)) << at;
  };
#else
  const auto take = [&](size_t at) {
    constexpr uint64_t kEachByte = 0x0101010101010101;
    for (const size_t word : {at, at + 8}) {
      const uint64_t odd = (load<uint64_t>(bytes + word) & tested * kEachByte) ^ value * kEachByte;
      const uint64_t equal =
          ~(((odd & 0x7f * kEachByte) + 0x7f * kEachByte) | odd) >> 7 & kEachByte;
      mask |= (equal * 0x0102040810204080 >> 56) << word;
    }
  };
#endif
  if (size == kMaskedBytes) [[likely]] {
    take(0);
    take(16);
    take(32);
    take(48);
    return mask;
  }
  for (size_t at = 0; at < size; at += 16) take(at);
  return mask & ((uint64_t{1} << size) - 1);
}

// The cycles of the CYCs of one byte that a mask marks. It reads up to 7 bytes after the last.
inline uint64_t sum_of_cycs(const uint8_t* bytes, uint64_t mask) {
  static constexpr auto kPayloads = [] {
    std::array<uint64_t, 256> payloads{};
    for (unsigned marked = 0; marked < payloads.size(); ++marked) {
      for (int byte = 0; byte < 8; ++byte) {
        payloads[marked] |= uint64_t{marked >> byte & 1} * 0x1f << 8 * byte;
      }
    }
    return payloads;
  }();
  uint64_t sums = 0;  // eight of 31 fit in a byte
  for (; mask != 0; mask >>= 8, bytes += 8)
    sums += load<uint64_t>(bytes) >> 3 & kPayloads[mask & 0xff];
  constexpr uint64_t kEvenBytes = 0x00ff00ff00ff00ff;
  return ((sums & kEvenBytes) + (sums >> 8 & kEvenBytes)) * 0x0001000100010001 >> 48;
}

}  // namespace branchline::formats::pt
