#include "formats/spe/packet.h"

namespace branchline::formats::spe {

Packet parse_extended_packet(Bytes buffer, size_t offset) {
  const Bytes rest = buffer.subspan(offset);
  if (rest.size() < 2) return {};
  const unsigned extension = rest[0] & 3;
  if (rest[1] == 0) {
    const size_t alignment = 2 << extension;
    if (rest.size() < alignment) return {};
    return {PacketType::kPad, static_cast<uint8_t>(alignment - offset % alignment)};
  }
  Packet packet = classify(rest[1]);
  const bool extends = packet.type == PacketType::kAddress || packet.type == PacketType::kCounter;
  if (!extends || rest.size() <= packet.size) return {};
  std::memcpy(&packet.payload, &rest[2], packet.size - 1);
  packet.index |= extension << 3;
  ++packet.size;
  return packet;
}

}  // namespace branchline::formats::spe
