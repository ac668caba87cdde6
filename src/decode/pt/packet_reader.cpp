#include "decode/pt/packet_reader.h"

#include <array>
#include <bit>

namespace branchline::decode::pt {

namespace {

using enum PacketType;

bool has_reserved_bits(Bytes tma) { return tma[4] != 0 || tma[6] > 1; }

// By header: the size of a short TNT, a TIP or a CYC of one byte, and 0 for the rest.
constexpr auto kCommonSizes = [] {
  std::array<uint8_t, 256> sizes{};
  for (unsigned header = 0; header < sizes.size(); ++header) {
    if (is_short_tnt(header) || is_one_byte_cyc(header)) sizes[header] = 1;
    if ((header & kOpcodeMask) == kTipOpcode) sizes[header] = 1 + kAddressBytes[header >> 5];
  }
  return sizes;
}();

constexpr uint64_t kEachByte = 0x0101010101010101;

// The short TNTs and CYCs of one byte with which a word begins, up to seven.
struct ByteRun {
  unsigned size;
  unsigned cycles;
};

// Each mask has the lowest bit of the bytes that it means.
ByteRun run_at_start_of(uint64_t word) {
  const uint64_t cycs = word & word >> 1 & ~word >> 2 & kEachByte;
  const uint64_t above_three = ((word >> 2 & 0x3f * kEachByte) + 0x3f * kEachByte) >> 6;
  const uint64_t tnts = ~word & above_three & kEachByte;
  const unsigned bits = std::countr_zero(((cycs | tnts) ^ kEachByte) | uint64_t{1} << 56);
  const uint64_t payloads = word >> 3 & (cycs & ((uint64_t{1} << bits) - 1)) * 0x1f;
  return {bits / 8, static_cast<unsigned>(payloads * kEachByte >> 56)};
}

}  // namespace

uint64_t Lookahead::pass_common(bool& after_cyc) {
  if (item_size_ != 0) return 0;
  uint64_t cycles = 0;
  Bytes rest = bytes_;
  while (rest.size() >= sizeof(uint64_t) + kLongestPacket) {
    const ByteRun run = run_at_start_of(load<uint64_t>(rest.data()));
    const unsigned header = rest[run.size];
    const unsigned size = kCommonSizes[header];
    cycles += run.cycles + (header >> 3) * (is_one_byte_cyc(header) ? 1 : 0);
    if (size == 0) {
      if (run.size != 0) after_cyc = is_one_byte_cyc(rest[run.size - 1]);
      rest = rest.subspan(run.size);
      break;
    }
    after_cyc = is_one_byte_cyc(header);
    rest = rest.subspan(run.size + size);
  }
  bytes_ = rest;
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
