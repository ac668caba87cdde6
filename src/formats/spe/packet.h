#pragma once

// Packets of Arm's Statistical Profiling Extension. See the Arm Architecture Reference Manual,
// "Statistical Profiling Extension Sample Record Specification".

#include <cstdint>
#include <cstring>

#include "base/bytes.h"

namespace branchline::formats::spe {

enum class PacketType : uint8_t {
  kBad,
  kPad,
  kEnd,
  kTimestamp,
  kAddress,
  kCounter,
  kContext,
  kOperation,
  kEvents,
  kDataSource,
};

// Values of Packet::index.
enum AddressIndex : uint8_t { kInstruction, kTarget, kVirtualData, kPhysicalData, kPreviousTarget };
enum OperationClass : uint8_t { kOther, kLoadOrStore, kBranch };
constexpr uint8_t kTotalLatency = 0;

// Bits of an events packet.
enum EventBit : uint8_t {
  kRetired = 1,
  kL1Access,
  kL1Refill,
  kTlbAccess,
  kTlbWalk,
  kNotTaken,
  kMispredicted,
  kLastLevelAccess,
  kLastLevelMiss,
  kRemoteAccess,
};

constexpr uint64_t kAddressBits = (uint64_t{1} << 56) - 1;  // the top byte holds tags

struct Packet {
  PacketType type = PacketType::kBad;
  uint8_t size = 1;
  uint8_t index = 0;
  uint64_t payload = 0;
};

// Without the payload, and without the extension that may precede `header`.
constexpr Packet classify(uint8_t header) {
  const auto sized = [&](PacketType type, uint8_t index_mask) {
    return Packet{type, static_cast<uint8_t>(1 + (1 << (header >> 4 & 3))),
                  static_cast<uint8_t>(header & index_mask)};
  };
  if ((header & 0xf8) == 0xb0) return sized(PacketType::kAddress, 7);
  if ((header & 0xf8) == 0x98) return sized(PacketType::kCounter, 7);
  if ((header & 0xfc) == 0x48) return sized(PacketType::kOperation, 3);
  if ((header & 0xfc) == 0x64) return sized(PacketType::kContext, 3);
  if ((header & 0xcf) == 0x42) return sized(PacketType::kEvents, 0);
  if ((header & 0xcf) == 0x43) return sized(PacketType::kDataSource, 0);
  if (header == 0x71) return sized(PacketType::kTimestamp, 0);
  if (header <= 1) return {header == 0 ? PacketType::kPad : PacketType::kEnd};
  return {};
}

// A packet whose header has two bytes: an alignment, or an address or counter with a high index.
Packet parse_extended_packet(Bytes buffer, size_t offset);

// A packet that the buffer's end cuts short is bad. `offset` is within the buffer.
inline Packet parse_packet(Bytes buffer, size_t offset) {
  const uint8_t* at = &buffer[offset];
  if ((*at & 0xfc) == 0x20) [[unlikely]] {
    return parse_extended_packet(buffer, offset);
  }
  Packet packet = classify(*at);
  const size_t left = buffer.size() - offset;
  if (packet.size == 1) return packet;
  if (left > sizeof(uint64_t)) [[likely]] {
    packet.payload = load<uint64_t>(at + 1) & UINT64_MAX >> (72 - 8 * packet.size);
  } else if (left >= packet.size) {
    std::memcpy(&packet.payload, at + 1, packet.size - 1);
  } else {
    return {};
  }
  return packet;
}

}  // namespace branchline::formats::spe
