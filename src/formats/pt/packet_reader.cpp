#include "formats/pt/packet_reader.h"

#include <algorithm>
#include <bit>

#include "formats/pt/byte_masks.h"

namespace branchline::formats::pt {

namespace {

using enum PacketType;

bool has_reserved_bits(Bytes tma) { return tma[4] != 0 || tma[6] > 1; }

}  // namespace

uint64_t Lookahead::pass_common(bool& after_cyc) {
  if (item_size_ != 0) return 0;
  uint64_t cycles = 0;
  for (bool more = true; more && bytes_.size() >= kMaskedBytes + kLongestPacket;) {
    const uint8_t* const start = bytes_.data();
    uint64_t packets = ~mask_of_bytes(start, kMaskedBytes, 0xff, 0);
    uint64_t cycs = mask_of_bytes(start, kMaskedBytes, 7, 3);
    uint64_t longer = (mask_of_bytes(start, kMaskedBytes, 1, 1) & ~cycs) |
                      mask_of_bytes(start, kMaskedBytes, 0xff, kExtendedHeader);
    size_t size = kMaskedBytes;
    while (longer != 0) {
      const unsigned at = std::countr_zero(longer);
      const int address_size = kAddressBytes[start[at] >> 5];
      more = (start[at] & kOpcodeMask) == kTipOpcode && address_size > 0;
      const uint64_t gone = (more ? (uint64_t{2} << address_size) - 2 : ~uint64_t{0}) << at;
      packets &= ~gone;
      longer &= (longer - 1) & ~gone;
      size = more ? std::max<size_t>(size, at + 1 + address_size) : at;
    }
    cycs &= packets;
    cycles += sum_of_cycs(start, cycs);
    if (packets != 0) after_cyc = cycs >= std::bit_floor(packets);
    bytes_ = bytes_.subspan(size);
  }
  return cycles;
}

Packet Lookahead::next_untimed() {
  for (;;) {
    const Packet packet = next();
    const PacketType type = packet.type;
    if (type != kCyc && type != kMtc && type != kTsc && type != kTma && type != kCbr &&
        type != kMaintenance) {
      return packet;
    }
  }
}

Packet PacketReader::read() {
  before_ = state_;
  const Bytes bytes = rest();
  Packet packet = parse_packet(bytes, state_.item_size);
  if (packet.type == kCyc && errata_.skd007 && bytes.size() > 2 &&
      overflow_cuts_cyc(bytes.data())) {
    packet = {.type = kPad};
  }
  if (packet.type == kTma && errata_.skz84 && has_reserved_bits(bytes) &&
      bytes.size() > packet.size) {
    packet = {.type = kPad, .size = static_cast<uint8_t>(packet.size + 1)};
  }
  skip(packet.size);
  if (packet.type != kPad) state_.after_cyc = packet.type == kCyc;
  return packet;
}

std::optional<Packet> PacketReader::read_on() {
  for (;;) {
    if (rest().empty()) {
      const size_t next = state_.position.span + 1;
      if (next == stream_.spans.size() || stream_.spans[next].epoch != span().epoch) {
        return std::nullopt;
      }
      state_.position = {next, 0};
    }
    if (const Packet packet = read(); packet.type != kPad) return packet;
  }
}

}  // namespace branchline::formats::pt
