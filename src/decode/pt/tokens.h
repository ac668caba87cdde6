#pragma once

// Cuts the common packets into tokens, without looking at any code. A token is a few branches that
// were not taken and then one that was, so a return or an indirect branch can only end one.
//
//   TNT 0 0 1 1 0 0 | TNT 0 1 0 | TIP    becomes    001  1  000  1  0T

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "decode/pt/clock.h"

namespace branchline::decode::pt {

namespace token {

constexpr uint8_t kZerosMask = 3;  // the branches that were not taken
constexpr uint8_t kOnlyZeros = 3;  // that many, and no taken one
// What its last branch can be. An edge has one of these, so one test tells whether the two fit.
constexpr uint8_t kOnward = 4;  // one whose target the graph knows
constexpr uint8_t kPop = 8;     // a compressed return, whose target is on the stack
constexpr uint8_t kTip = 16;
constexpr uint8_t kBit = kOnward | kPop;

}  // namespace token

// What reading packets changes.
struct Reading {
  const uint8_t* at;
  const uint8_t* cyc_end;  // of the last CYC, and of any padding after it
  uint64_t last_ip;
  Clock clock;
  int bits_taken = 0;  // of the packet at `at`
};

class Tokens {
 public:
  static constexpr size_t kMost = 4096;
  static constexpr size_t kWindow = 256;  // in bytes
  static constexpr size_t kRoom = kMost + 6 * kWindow + 64;

  // A timing packet, which came after `zeros` bits of a token.
  struct Tick {
    uint32_t token;
    uint32_t zeros;
    uint64_t now;
  };

  // Packets begin before `limit`, which is at least kLongestPacket short of the end of `bytes`.
  struct Bounds {
    Bytes bytes;
    const uint8_t* limit;
    uint64_t end_time;
  };

  // Reads about `wanted` tokens, or fewer if a rarer packet or a bound comes first.
  void read(const Config& config, const Bounds& bounds, const Reading& from, size_t wanted);
  // Keeps the first `count`, and ends right after the last bit of those.
  void cut(const Config& config, const Bounds& bounds, const Reading& from, size_t count);

  std::span<const uint8_t> all() const { return {tokens_.data(), count_}; }
  uint8_t at(size_t index) const { return tokens_[index]; }  // 0 after the last
  // The target of each token that ends in a TIP.
  std::span<const uint64_t> tips() const { return {tips_.data(), tip_count_}; }
  std::span<const Tick> ticks() const { return {ticks_.data(), tick_count_}; }

  // Whether end() is true of all() as it is. If not, it needs a cut().
  bool ends_cleanly() const { return ends_cleanly_; }
  const Reading& end() const { return end_; }

 private:
  // A CYC of one byte whose time is still to be worked out.
  struct Cyc {
    uint16_t token;
    uint16_t zeros;
    uint16_t tips;    // before it
    uint16_t offset;  // in the window
  };

  void begin(const Reading& from);
  bool read_window(const Config& config, const Bounds& bounds, size_t size);
  template <bool kCycs>
  bool read_window(const Config& config, const Bounds& bounds, size_t size);
  bool take_cycs(const Bounds& bounds, const uint8_t* window, std::span<const Cyc> cycs);
  bool take_packet(const Config& config, const Bounds& bounds, size_t most);
  bool take_timing(const Config& config, const Bounds& bounds);
  uint64_t last_ip() const { return tip_count_ != 0 ? tips_[tip_count_ - 1] : end_.last_ip; }
  void finish();

  std::array<uint8_t, kRoom> tokens_;
  std::array<uint64_t, kRoom> tips_;
  std::array<Tick, kRoom> ticks_;
  size_t count_ = 0;
  size_t zeros_ = 0;  // since the last token
  size_t tip_count_ = 0;
  size_t tick_count_ = 0;
  bool ends_cleanly_ = true;
  bool has_met_cyc_ = false;
  Reading end_{};  // its `last_ip` stays that of the start until finish()
};

}  // namespace branchline::decode::pt
