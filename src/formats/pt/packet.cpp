#include "formats/pt/packet.h"

namespace branchline::formats::pt {
namespace {

using enum PacketType;

// A packet of `header` bytes and a little-endian payload.
Packet with_payload(PacketType type, Bytes bytes, size_t header, size_t payload_size) {
  if (bytes.size() < header + payload_size) return {};
  Packet packet{.type = type, .size = static_cast<uint8_t>(header + payload_size)};
  for (size_t i = 0; i < payload_size; ++i)
    packet.payload |= uint64_t{bytes[header + i]} << (8 * i);
  return packet;
}

Packet binding_fup(Packet packet, bool binds) {
  packet.binds_fup = binds;
  return packet;
}

Packet parse_psb(Bytes bytes) {
  if (bytes.size() < kPsbSize) return {};
  for (size_t i = 2; i < kPsbSize; ++i) {
    if (bytes[i] != bytes[i - 2]) return {};
  }
  return {.type = kPsb, .size = kPsbSize};
}

// A packet whose third byte has a type in its low bits.
Packet parse_typed(PacketType type, Bytes bytes, uint8_t type_mask, size_t payload_size) {
  Packet packet = with_payload(type, bytes, 3, payload_size);
  if (packet.type != kBad) packet.detail = bytes[2] & type_mask;
  return packet;
}

Packet parse_extended(Bytes bytes) {
  if (bytes.size() < 2) return {};
  const uint8_t opcode = bytes[1];
  const bool top_bit = (opcode & 0x80) != 0;
  switch (opcode) {
    case 0x03: return with_payload(kCbr, bytes, 2, 2);
    case 0x22: return with_payload(kPowerEntry, bytes, 2, 2);
    case 0x23: return {.type = kPsbEnd, .size = 2};
    case kPipOpcode: return with_payload(kPip, bytes, 2, 6);
    case 0x53: return parse_typed(kEventData, bytes, 0x3f, 8);
    case 0x63: return parse_typed(kBlockBegin, bytes, 0x9f, 0);
    case 0x82: return parse_psb(bytes);
    case 0x83: return {.type = kTraceStop, .size = 2};
    case 0xa2: return with_payload(kPowerExit, bytes, 2, 5);
    case 0xc2: return with_payload(kMwait, bytes, 2, 8);
    case 0xc8: return with_payload(kVmcs, bytes, 2, 5);
    case kOverflowOpcode: return {.type = kOverflow, .size = 2};
    case 0x12:
    case 0x92: return binding_fup(with_payload(kPtwrite, bytes, 2, 4), top_bit);
    case 0x32:
    case 0xb2: return binding_fup(with_payload(kPtwrite, bytes, 2, 8), top_bit);
    case 0x33:
    case 0xb3: return {.type = kBlockEnd, .size = 2, .binds_fup = top_bit};
    case 0x62:
    case 0xe2: return {.type = kExecStop, .size = 2, .binds_fup = top_bit};
    case 0x13: {
      const Packet packet = parse_typed(kControlFlowEvent, bytes, 0x1f, 1);
      return binding_fup(packet, packet.type != kBad && (bytes[2] & 0x80) != 0);
    }
    case 0x73: {
      Packet packet = with_payload(kTma, bytes, 2, 5);
      packet.detail = packet.payload >> 24 & 0x1ff;
      packet.payload &= 0xffff;
      return packet;
    }
    case kLongTntOpcode: return with_payload(kTnt, bytes, 2, 6);
    case 0xc3:
      return bytes.size() > 2 && bytes[2] == 0x88 ? with_payload(kMaintenance, bytes, 3, 8)
                                                  : Packet{};
    default: return {};
  }
}

Packet parse_cycles(Bytes bytes) {
  constexpr size_t kMaxSize = 10;
  Packet packet{.type = kCyc, .payload = uint64_t{bytes[0]} >> 3};
  for (bool more = (bytes[0] & 4) != 0; more; ++packet.size) {
    if (packet.size == kMaxSize || packet.size == bytes.size()) return {};
    const uint64_t byte = bytes[packet.size];
    packet.payload |= byte >> 1 << (7 * packet.size - 2);
    more = (byte & 1) != 0;
  }
  return packet;
}

Packet parse_address(PacketType type, Bytes bytes) {
  const unsigned compression = bytes[0] >> 5;
  if (kAddressBytes[compression] < 0) return {};
  Packet packet = with_payload(type, bytes, 1, kAddressBytes[compression]);
  packet.detail = compression;
  return packet;
}

Packet parse_mode(Bytes bytes) {
  // In both leaves, the two low bits are never set together.
  if (bytes.size() < 2 || bytes[1] >> 5 > 1 || (bytes[1] & 3) == 3) return {};
  return {.type = bytes[1] >> 5 == 0 ? kModeExec : kModeTsx, .size = 2, .payload = bytes[1] & 7U};
}

Packet parse_trigger(Bytes bytes) {
  if (bytes.size() < 2) return {};
  const bool counts_instructions = (bytes[1] & 0x40) != 0;
  return binding_fup(with_payload(kTrigger, bytes, 1, counts_instructions ? 4 : 2),
                     (bytes[1] & 0x80) != 0);
}

Packet parse_outside_block(Bytes bytes) {
  const uint8_t header = bytes[0];
  if (header == 0) return {.type = kPad};
  if (header == kExtendedHeader) return parse_extended(bytes);
  if ((header & 1) == 0) return {.type = kTnt, .payload = uint64_t{header} >> 1};
  if ((header & 2) != 0) return parse_cycles(bytes);
  switch (header & kOpcodeMask) {
    case kTipOpcode: return parse_address(kTip, bytes);
    case kTipEnableOpcode: return parse_address(kTipEnable, bytes);
    case kTipDisableOpcode: return parse_address(kTipDisable, bytes);
    case 0x1d: return parse_address(kFup, bytes);
    default: break;
  }
  switch (header) {
    case 0x19: return with_payload(kTsc, bytes, 1, 7);
    case kMtcHeader: return with_payload(kMtc, bytes, 1, 1);
    case 0x99: return parse_mode(bytes);
    case 0xd9: return parse_trigger(bytes);
    default: return {};
  }
}

bool may_stand_in_block(PacketType type) {
  return type == kBad || type == kPad || type == kTsc || type == kTma || type == kMtc ||
         type == kCyc || type == kCbr || type == kFup || type == kMaintenance ||
         type == kExecStop || type == kPowerEntry || type == kPowerExit;
}

}  // namespace

Packet parse_packet(Bytes bytes, uint8_t& item_size) {
  if (item_size != 0 && (bytes[0] & 7) == 4) {
    Packet item = with_payload(kBlockItem, bytes, 1, item_size);
    item.detail = bytes[0] >> 3;
    return item;
  }
  const Packet packet = parse_outside_block(bytes);
  if (packet.type == kBlockBegin) {
    item_size = (packet.detail & 0x80) != 0 ? 4 : 8;
  } else if (item_size != 0 && !may_stand_in_block(packet.type)) {
    item_size = 0;
  }
  return packet;
}

}  // namespace branchline::formats::pt
