// The loops that take many packets at once, against parsing them one by one.

#include "decode/pt/tokens.h"

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <random>
#include <utility>
#include <vector>

namespace branchline::decode::pt {
namespace {

using enum PacketType;

// Short TNTs, TIPs and CYCs in any order, then bytes that no loop takes.
std::vector<uint8_t> common_packets(std::mt19937& random, bool long_cycs) {
  std::vector<uint8_t> bytes;
  const auto add = [&bytes](auto... some) { (bytes.push_back(static_cast<uint8_t>(some)), ...); };
  for (size_t left = random() % 1500; left != 0; --left) {
    const unsigned kind = random() % 16;
    if (kind == 0) {
      const unsigned compression = std::array{1, 2, 3, 4, 6}[random() % 5];
      add(compression << 5 | kTipOpcode);
      for (int byte = 0; byte < kAddressBytes[compression]; ++byte) add(random());
    } else if (kind == 1 && long_cycs) {
      add(random() | 7, random() << 2);
    } else {
      add(kind % 2 == 0 ? random() << 3 | 3 : 4 + random() % 126 * 2);
    }
  }
  bytes.resize(bytes.size() + 2 * kLongestPacket, kExtendedHeader);
  return bytes;
}

TEST(Lookahead, PassesCommonPacketsAsOneByOne) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const std::vector<uint8_t> bytes = common_packets(random, false);
    Lookahead slow(bytes);
    uint64_t cycles = 0;
    bool ends_in_cyc = true;
    while (slow.rest()[0] != kExtendedHeader) {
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

constexpr uint64_t kFirstIp = 0x7f1234567890;

// What Tokens::read() should find. A tick is its place, as a token and zeros, and its time.
struct Expected {
  std::vector<std::pair<std::pair<size_t, size_t>, uint64_t>> ticks;
  std::vector<uint8_t> tokens;
  std::vector<uint64_t> tips;
  uint64_t last_ip = kFirstIp;
  size_t bytes_left = 0;
};

Expected one_by_one(Bytes bytes, Clock clock, uint64_t end_time) {
  Expected found;
  size_t zeros = 0;
  Lookahead ahead(bytes);
  while (ahead.rest()[0] != kExtendedHeader && clock.now < end_time) {
    const uint8_t header = ahead.rest()[0];
    const Packet packet = ahead.next();
    if (packet.type == kCyc) {
      clock.on_cyc(packet.payload);
      found.ticks.push_back({{found.tokens.size(), zeros}, clock.now});
    } else if (!is_short_tnt(header)) {
      found.last_ip = expand_address(header >> 5, packet.payload, found.last_ip);
      found.tips.push_back(found.last_ip);
      found.tokens.push_back(token::kTip | std::exchange(zeros, 0));
    } else {
      for (BranchBits bits(header >> 1); !bits.empty(); bits.pop()) {
        if (!bits.front() && ++zeros < token::kOnlyZeros) continue;
        found.tokens.push_back(token::kBit | std::exchange(zeros, 0));
      }
    }
  }
  found.bytes_left = ahead.rest().size();
  return found;
}

TEST(Tokens, StopAtTheCycThatReachesTheEndTime) {
  std::mt19937 random(2);
  const Clock clock{.now = 1000, .core_ratio = 1, .nominal_ticks_per_cycle = 0.7, .anchor = {1000}};
  const auto tokens = std::make_unique<Tokens>();
  for (int round = 0; round < 200; ++round) {
    const std::vector<uint8_t> bytes = common_packets(random, round % 2 == 0);
    const uint8_t* const end = bytes.data() + bytes.size();
    const uint64_t end_time = clock.now + 1 + random() % 10000;
    tokens->read({}, {bytes, end - kLongestPacket, end_time},
                 {.at = bytes.data(), .last_ip = kFirstIp, .clock = clock}, Tokens::kMost);

    decltype(Expected::ticks) ticks;
    for (const auto [token, zeros, now] : tokens->ticks()) ticks.push_back({{token, zeros}, now});
    const Expected expected = one_by_one(bytes, clock, end_time);
    EXPECT_EQ(ticks, expected.ticks);
    EXPECT_EQ(std::vector(tokens->all().begin(), tokens->all().end()), expected.tokens);
    EXPECT_EQ(tokens->at(expected.tokens.size()), 0);
    EXPECT_EQ(std::vector(tokens->tips().begin(), tokens->tips().end()), expected.tips);
    EXPECT_EQ(tokens->end().last_ip, expected.last_ip);
    EXPECT_EQ(tokens->end().at, end - expected.bytes_left);
  }
}

}  // namespace
}  // namespace branchline::decode::pt
