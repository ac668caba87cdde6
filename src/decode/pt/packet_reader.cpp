#include "decode/pt/packet_reader.h"

#include <array>

namespace branchline::decode::pt {

namespace {

using enum PacketType;

bool has_reserved_bits(Bytes tma) { return tma[4] != 0 || tma[6] > 1; }

// By header: the size of a short TNT, a TIP or a CYC of one byte, and 0 for the rest.
constexpr auto kCommonSizes = [] {
  std::array<uint8_t, 256> sizes{};
  for (unsigned header = 0; header < sizes.size(); ++header) {
    if (is_short_tnt(header) || (header & 7) == 3) sizes[header] = 1;
    if ((header & kOpcodeMask) == kTipOpcode) sizes[header] = 1 + kAddressBytes[header >> 5];
  }
  return sizes;
}();

}  // namespace

uint64_t Lookahead::pass_common(bool& after_cyc) {
  uint64_t cycles = 0;
  while (item_size_ == 0 && bytes_.size() >= kLongestPacket && kCommonSizes[bytes_[0]] != 0) {
    const unsigned header = bytes_[0];
    const unsigned is_cyc = header & header >> 1 & 1;
    cycles += (header >> 3) * is_cyc;
    after_cyc = is_cyc != 0;
    bytes_ = bytes_.subspan(kCommonSizes[header]);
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

}  // namespace branchline::decode::pt
