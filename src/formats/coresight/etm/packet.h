#pragma once

// The packets of ETMv4 and ETE. See the ETMv4 Architecture Specification, "Descriptions of Trace
// Protocols", and the Arm Architecture Reference Manual, "ETE Protocol Description".
//
// An address has bit 0 set if it is in T32 code.

#include <array>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "formats/coresight/etm/unit.h"

namespace branchline::formats::coresight::etm {

// One bit for each waypoint, the oldest lowest: whether it branched.
struct Atoms {
  uint64_t bits = 0;
  unsigned count = 0;

  void drop(unsigned oldest) {
    bits >>= oldest;
    count -= oldest;
  }
  bool operator==(const Atoms&) const = default;
};

constexpr uint8_t kFirstAtomHeader = 0xc0;
constexpr unsigned kMostAtomsInPacket = 24;

inline constexpr auto kAtomsOfHeader = [] {
  std::array<Atoms, 64> table;
  const auto at = [&](unsigned header) -> Atoms& { return table[header - kFirstAtomHeader]; };
  for (unsigned run = 3; run < kMostAtomsInPacket; ++run) {
    at(0xc0 + run - 3) = {(2U << run) - 1, run + 1};
    at(0xe0 + run - 3) = {(1U << run) - 1, run + 1};
  }
  for (unsigned bits = 0; bits < 2; ++bits) at(0xf6 + bits) = {bits, 1};
  for (unsigned bits = 0; bits < 4; ++bits) at(0xd8 + bits) = {bits, 2};
  for (unsigned bits = 0; bits < 8; ++bits) at(0xf8 + bits) = {bits, 3};
  at(0xdc) = {0b1110, 4};
  at(0xdd) = {0b0000, 4};
  at(0xde) = {0b1010, 4};
  at(0xdf) = {0b0101, 4};
  at(0xd5) = {0b00000, 5};
  at(0xd6) = {0b01010, 5};
  at(0xd7) = {0b10101, 5};
  at(0xf5) = {0b11110, 5};
  return table;
}();

// The headers of addresses in A64 or A32 code. The next of each is for T32.
constexpr uint8_t kAddressMatch = 0x90;  // plus the index in the history
constexpr uint8_t kShortAddress = 0x95;
constexpr uint8_t kAddress32 = 0x9a;
constexpr uint8_t kAddress64 = 0x9d;

// The readers of addresses look at eight bytes, and advance `at` past those that they use.
inline uint64_t read_short_address(const uint8_t*& at, uint64_t last, bool thumb) {
  const unsigned shift = thumb ? 1 : 2;
  const uint64_t second = -static_cast<uint64_t>(at[0] >> 7);
  const uint64_t mask = 0x7f | (0x7f80 & second);
  const uint64_t bits = ((at[0] & 0x7f) | at[1] << 7) & mask;
  at += 1 - second;
  return ((last >> shift & ~mask) | bits) << shift | (thumb ? 1 : 0);
}

inline uint64_t read_long_address(const uint8_t*& at, uint64_t upper, bool wide, bool thumb) {
  const uint64_t bits = wide ? load<uint64_t>(at) : load<uint32_t>(at) | upper >> 32 << 32;
  at += wide ? 8 : 4;
  if (thumb) return (bits & ~uint64_t{0xff}) | (bits & 0x7f) << 1 | 1;
  return (bits & ~uint64_t{0xffff}) | (bits & 0x7f00) << 1 | (bits & 0x7f) << 2;
}

// The next two advance `at` likewise. A number has seven bits in each byte.
inline uint32_t read_number(const uint8_t*& at, unsigned most_bytes) {
  uint32_t number = 0;
  for (unsigned i = 0; i < most_bytes; ++i) {
    number |= (*at & 0x7fU) << (7 * i);
    if (*at++ < 0x80) break;
  }
  return number;
}

// It replaces the low bits of the last one, seven to a byte. A ninth byte holds eight.
inline uint64_t read_timestamp(const uint8_t*& at, uint64_t time, bool has_cycles) {
  bool more = true;
  for (unsigned shift = 0; more; shift += 7) {
    const uint64_t mask = shift == 56 ? 0xff : 0x7f;
    time = (time & ~(mask << shift)) | (*at & mask) << shift;
    more = (*at++ & ~mask) != 0;
  }
  if (has_cycles) read_number(at, 3);  // the next cycle count includes these
  return time;
}

struct Context {
  int32_t tid = -1;  // if it is stated
  uint8_t level = 0;
  bool is_64_bit = false;

  bool operator==(const Context&) const = default;
};

struct Packet {
  enum class Kind : uint8_t {
    kIgnored,
    kBad,
    kSync,
    kTraceInfo,  // `value` elements from before it are still speculative
    kTraceOn,
    kOverflow,
    kDiscard,
    kAtoms,
    kPlace,      // an address, a context or both
    kException,  // of type `value`; the address of the next packet is where it would return to
    kExceptionReturn,
    kSourceAddress,  // of the next branch that was taken
    kSkip,           // a Q element: `value` instructions ran, and then the address was reached
    kTransactionStart,
    kTransactionFailure,
    kReset,
    kTimestamp,  // `value`
    kCycles,     // `value` more
    kCommit,
    kCancel,  // the atoms are added, the newest `value` elements dropped, and one atom corrected
  };

  Kind kind = Kind::kIgnored;
  bool mispredicted = false;
  bool at_target = false;
  uint32_t commits = 0;
  uint64_t value = 0;
  Atoms atoms;
  std::optional<uint64_t> address;
  std::optional<Context> context;

  bool operator==(const Packet&) const = default;
};

// What packets are compressed against.
struct Compression {
  std::array<uint64_t, 3> addresses{};  // the newest first
  uint64_t timestamp = 0;
  uint32_t cycle_threshold = 0;
  bool is_64_bit = false;

  uint64_t remember(uint64_t address) {
    addresses = {address, addresses[0], addresses[1]};
    return address;
  }
  bool operator==(const Compression&) const = default;
};

// Reads the address that `header` announces into the front of the history. False if it is of none.
inline bool read_address(uint8_t header, const uint8_t*& at, Compression& compression) {
  const uint64_t last = compression.addresses[0];
  uint64_t address = 0;
  if (header == kShortAddress || header == kShortAddress + 1) {
    address = read_short_address(at, last, header != kShortAddress);
  } else if (header >= kAddressMatch && header < kAddressMatch + 3) {
    address = compression.addresses[header - kAddressMatch];
  } else if (header == kAddress32 || header == kAddress32 + 1) {
    address = read_long_address(at, compression.is_64_bit ? last : 0, false, header != kAddress32);
  } else if (header == kAddress64 || header == kAddress64 + 1) {
    address = read_long_address(at, 0, true, header != kAddress64);
  } else {
    return false;
  }
  compression.remember(address);
  return true;
}

// Reads the packet at `offset`, which must lie within `trace`, and advances past it. One that the
// end cuts short is ignored.
Packet read_packet(Bytes trace, size_t& offset, const Unit& unit, Compression& compression);

constexpr size_t kSyncSize = 12;

// The offset of the first sync packet that starts in [from, end), or else `end`.
size_t find_sync(Bytes trace, size_t from, size_t end);

struct Lookahead {
  size_t offset = 0;       // just past the packet at which it ended
  uint64_t timestamp = 0;  // 0 if a sync packet, a bad one or the end came first
};

// Reads on while `offset` is before `end`. Gives what a Lookahead does, or nothing if it got there.
std::optional<uint64_t> read_to_timestamp(Bytes trace, size_t& offset, size_t end, const Unit& unit,
                                          Compression& compression);

}  // namespace branchline::formats::coresight::etm
