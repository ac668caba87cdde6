#pragma once

// What the tuned loops share: a place among the packets, and the packets that only keep time.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "formats/pt/clock.h"

namespace branchline::formats::pt {

// The tuned loops read without bounds checks. Their packets begin before `limit`, which is at
// least kLongestPacket short of the end of `bytes`.
struct Packets {
  Bytes bytes;
  const uint8_t* limit;

  Lookahead from(const uint8_t* at) const { return Lookahead(bytes.subspan(at - bytes.data())); }
};

struct Cursor {
  const uint8_t* at;
  const uint8_t* cyc_end;  // of the last CYC; null if there was none

  // Whether the last packet, padding aside, was a CYC.
  bool follows_cyc() const {
    return cyc_end != nullptr && std::all_of(cyc_end, at, [](uint8_t byte) { return byte == 0; });
  }
};

constexpr int kShortTntBits = 6;
constexpr int kLongTntBits = 47;

constexpr uint8_t tip_header(unsigned compression) { return compression << 5 | kTipOpcode; }
constexpr bool is_tip(unsigned header) {
  return (header & kOpcodeMask) == kTipOpcode && kAddressBytes[header >> 5] > 0;
}

inline bool is_long_tnt(const uint8_t* at) {
  return at[0] == kExtendedHeader && at[1] == kLongTntOpcode;
}
inline BranchBits long_tnt_bits(const uint8_t* at) { return BranchBits(load<uint64_t>(at) >> 16); }

// Calls take(header) with short packets that have the same bits. The first may have none.
template <typename Take>
void split_long_tnt(const uint8_t* at, Take take) {
  const uint64_t marked = std::max<uint64_t>(load<uint64_t>(at) >> 16, 1);
  int left = (std::bit_width(marked) - 1) / kShortTntBits * kShortTntBits;
  take(marked >> left << 1);
  while ((left -= kShortTntBits) >= 0) take(0x80 | (marked >> left << 1 & 0x7e));
}

// A new page table changes nothing for the decoder, unless it is a guest's.
inline bool is_host_pip(const uint8_t* at) {
  return at[0] == kExtendedHeader && at[1] == kPipOpcode && (at[2] & 1) == 0;
}

// The address of a TIP, TIP.PGE or TIP.PGD that has one.
inline uint64_t address_at(const uint8_t* at, uint64_t last_ip) {
  return expand_address(*at >> 5, load<uint64_t>(at + 1), last_ip);
}
inline size_t size_with_address(unsigned header) { return 1 + kAddressBytes[header >> 5]; }

// The size of a TIP.PGD, or 0 if the tuned loops leave it alone. With an address but no filter, its
// place may be a direct branch.
inline size_t size_of_plain_disable(const Config& config, unsigned header) {
  const int address_size = kAddressBytes[header >> 5];
  return address_size < 0 || (address_size != 0 && config.filters.empty()) ? 0 : 1 + address_size;
}

// Up to eight at once.
inline const uint8_t* after_pads(const uint8_t* at, const Packets& packets) {
  return std::min(at + std::countr_zero(load<uint64_t>(at)) / 8, packets.limit);
}

// Passes PAD, MTC and CYC packets, and returns whether any gave a time. While tracing is off there
// may be thousands of MTCs in a row, and only the time of the last is worked out.
inline bool pass_timing(const Config& config, const Packets& packets, Cursor& cursor,
                        Clock& clock) {
  bool timed = false;
  bool lags = false;
  bool after_cyc = cursor.follows_cyc();
  const uint8_t* at = cursor.at;
  while (at < packets.limit) {
    if (*at == kMtcHeader && !after_cyc) {
      Crystal crystal = clock.crystal;  // a copy stays in registers
      do {
        crystal.pass(config, at[1]);
        at += 2;
      } while (at < packets.limit && *at == kMtcHeader);
      lags = crystal.aligned;
      if (lags) clock.crystal = crystal;
    } else if (*at == 0) {
      at = after_pads(at, packets);
    } else if (*at == kMtcHeader) {
      timed = clock.on_mtc(config, at[1], true, packets.from(at + 2)) || timed;
      after_cyc = false;
      at += 2;
    } else if (is_short_cyc(at)) {
      timed = clock.on_cyc(read_short_cyc(at)) || timed;
      cursor.cyc_end = at;
      after_cyc = true;
    } else {
      break;
    }
  }
  if (lags) clock.now = std::max(clock.now, clock.crystal.time(config));
  cursor.at = at;
  return timed || lags;
}

}  // namespace branchline::formats::pt
