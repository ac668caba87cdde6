#include "formats/pt/packet_reader.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <vector>

namespace branchline::formats::pt {
namespace {

using enum PacketType;

// PADs, short TNTs, TIPs and CYCs in any order, then bytes that no loop takes.
std::vector<uint8_t> common_packets(std::mt19937& random) {
  std::vector<uint8_t> bytes;
  const auto add = [&bytes](auto... some) { (bytes.push_back(static_cast<uint8_t>(some)), ...); };
  for (size_t left = random() % 1500; left != 0; --left) {
    const unsigned kind = random() % 16;
    if (kind == 0) {
      const unsigned compression = std::array{1, 2, 3, 4, 6}[random() % 5];
      add(compression << 5 | kTipOpcode);
      for (int byte = 0; byte < kAddressBytes[compression]; ++byte) add(random());
    } else if (kind == 1) {
      bytes.resize(bytes.size() + random() % 9);
    } else {
      add(kind % 2 == 0 ? random() << 3 | 3 : 4 + random() % 126 * 2);
    }
  }
  bytes.resize(bytes.size() + 8 * kLongestPacket, kExtendedHeader);
  return bytes;
}

TEST(Lookahead, PassesCommonPacketsAsOneByOne) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const std::vector<uint8_t> bytes = common_packets(random);
    Lookahead slow(bytes);
    uint64_t cycles = 0;
    bool ends_in_cyc = true;
    while (slow.rest()[0] != kExtendedHeader) {
      if (slow.rest()[0] == 0) {
        slow = Lookahead(slow.rest().subspan(1));
        continue;
      }
      const Packet packet = slow.next();
      ends_in_cyc = packet.type == kCyc;
      if (ends_in_cyc) cycles += packet.payload;
    }
    Lookahead quick(bytes);
    bool after_cyc = true;
    EXPECT_EQ(quick.pass_common(after_cyc), cycles);
    EXPECT_EQ(after_cyc, ends_in_cyc);
    EXPECT_EQ(quick.rest().size(), slow.rest().size());
  }
}

}  // namespace
}  // namespace branchline::formats::pt
