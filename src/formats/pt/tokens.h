#pragma once

// Cuts the common packets into tokens, without looking at any code. A token is a few branches that
// were not taken and then one that was, so a return or an indirect branch can only end one.
//
//   TNT 0 0 1 1 0 0 | TNT 0 1 0 | TIP    becomes    001  1  000  1  0T
//
// A pause, from a TIP.PGD to the next TIP.PGE, ends a token as a TIP to that address would.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "formats/pt/reading.h"

namespace branchline::formats::pt {

namespace token {

constexpr uint8_t kZerosMask = 3;  // the branches that were not taken
constexpr uint8_t kOnlyZeros = 3;  // that many, and no taken one
// What its last branch can be. An edge has these too, so one test tells whether the two fit.
constexpr uint8_t kOnward = 4;  // one whose target the graph knows
constexpr uint8_t kPop = 8;     // a compressed return, whose target is on the stack
constexpr uint8_t kTip = 16;
constexpr uint8_t kPause = 32;
constexpr uint8_t kLeave = 64;  // a pause where there are address filters, so any branch may end it
constexpr uint8_t kDeferred = 128;  // an indirect branch, which may come before its last zero
constexpr uint8_t kBit = kOnward | kPop;

// With this limit, a count of tokens says how far perf's estimate of a time can run ahead.
constexpr unsigned kMostInstructions = 1024;

}  // namespace token

// What reading packets changes.
struct Reading {
  Cursor cursor;
  uint64_t last_ip;
  Clock clock;
  BranchBits unused;  // of the TNT packet before the cursor
};

// A timing packet, which came after `zeros` bits of a token.
struct Tick {
  static constexpr uint32_t kInPause = 4;  // after all of them

  uint32_t token;
  uint32_t zeros;
  uint64_t now;
};

struct Pause {
  uint32_t token;
  bool timed;       // it has a tick, so nothing that came before bears on later times
  uint64_t target;  // of the TIP.PGD; 0 if it has none
};

// Where a TIP's branch may lie among the bits: after more than `after` of them, or after `last`.
struct TipPlace {
  uint16_t after;
  uint16_t last;
  uint8_t ending;  // 0 at the end of the bits
};

struct Bounds {
  Packets packets;
  uint64_t end_time;      // where the thread or its maps may change
  uint64_t instructions;  // since the last timing packet
  bool takes_pauses;
};

class Tokens {
 public:
  static constexpr size_t kMost = 4096;
  static constexpr size_t kWindow = 128;  // in bytes
  static constexpr size_t kRoom = kMost + 6 * kWindow + 1024;

  explicit Tokens(const Config& config) : config_(config) {}

  // Then only the last CYCs of a read get ticks. The others are added up from MTC to MTC.
  void sum_cycles(bool sums) { sums_cycles_ = sums; }
  bool sums_cycles() const { return sums_cycles_; }

  // For trace with deferred TIPs. Then there is a token for each bit that one might start at, and
  // a place is the number of bits and TIPs before it. Not for trace with CYCs.
  void keep_tips_apart() { keeps_tips_apart_ = true; }
  bool keeps_tips_apart() const { return keeps_tips_apart_; }
  const uint8_t* lengths() const { return lengths_.data(); }  // of each token, in bits
  const TipPlace* tip_places() const { return places_.data(); }
  void cut_apart(size_t bits, size_t tips);
  // Moves ticks and pauses from places to tokens.
  void renumber(std::span<const uint16_t> starts);

  // Reads about `wanted` tokens. Returns false if a rarer packet or a bound came first.
  bool read(const Bounds& bounds, const Reading& from, size_t wanted);
  // Keeps the first `count`, and ends right after the last bit of those.
  void cut(size_t count);

  std::span<const uint8_t> all() const { return {tokens_.data(), now_.tokens}; }
  uint8_t at(size_t index) const { return tokens_[index]; }  // 0 after the last
  // The target of each token that ends in a TIP or a pause.
  std::span<const uint64_t> tips() const { return {tips_.data(), now_.tips}; }
  std::span<const Tick> ticks() const { return {ticks_.data(), now_.ticks}; }
  std::span<const Pause> pauses() const { return {pauses_.data(), now_.pauses}; }
  const Reading& end() const { return now_.reading; }

  // Whether perf's estimate of the time at the end of a token is surely short of the end time.
  bool can_estimate(size_t token) const;

 private:
  enum class Cycs : uint8_t { kRare, kTimed, kSummed };

  // How far reading has come. Going back to an earlier one undoes what was read since.
  struct Progress {
    Reading reading;
    size_t tokens = 0;
    size_t zeros = 0;  // since the last token
    size_t tips = 0;
    size_t ticks = 0;
    size_t pauses = 0;
    size_t tnt_start = 0;  // the first bit of the last TNT, if TIPs may be deferred behind it

    size_t bits() const { return tokens - tips; }  // where TIPs are kept apart
  };

  // A CYC of one byte whose time is still to be worked out.
  struct Cyc {
    const uint8_t* at;
    uint32_t token;
    uint32_t zeros;
  };

  // What the innermost loop keeps in registers.
  struct Output {
    Cursor cursor;
    uint64_t last_ip;
    uint8_t* token;
    uint64_t* tip;
    size_t shift;  // eight times the zeros
    Cyc* cyc;
    uint64_t cycles = 0;
  };

  static constexpr size_t kMostBytes = 16 << 10;  // of one read; each may be a tick

  bool take_mtc(uint8_t mtc, const Output& output);
  template <Cycs kCycs>
  bool take_masked(size_t size, Output& output);
  template <Cycs kCycs>
  [[gnu::flatten, gnu::noinline]] void take_common(const uint8_t* end, Cyc*& cyc);
  void take_common_apart(const uint8_t* end);
  void find_tokens_at_bits();
  bool read_window(size_t size);
  template <Cycs kCycs>
  bool read_window(const uint8_t* end);
  void time_cycs(std::span<const Cyc> cycs);
  void read_summing(size_t wanted);
  void settle_cycles();
  void go_back_to_anchor(size_t count);
  bool has_anchor_for(size_t count) const;
  bool take_packet(size_t most);
  bool take_rare();
  bool take_pause();
  void add_tick(size_t zeros);

  const Config& config_;
  bool sums_cycles_ = false;
  bool keeps_tips_apart_ = false;
  Bounds bounds_{};
  const uint8_t* last_window_ = nullptr;  // none begins after this

  std::array<uint8_t, kRoom> tokens_;
  std::array<uint64_t, kRoom> tips_;
  std::array<Pause, kRoom> pauses_;
  std::array<Tick, kMostBytes + kRoom> ticks_;
  std::array<uint8_t, kRoom> not_taken_{};
  std::array<uint8_t, kRoom> lengths_;
  std::array<TipPlace, kRoom> places_;
  Progress now_{};
  bool is_overrun_ = false;  // it has read what it must not keep
  std::vector<Progress> checkpoints_;

  // The start, and then each MTC from which summed CYCs can be read again for their ticks.
  std::vector<Progress> anchors_;
  uint64_t cycles_ = 0;
  const uint8_t* counted_cyc_ = nullptr;  // the end of the last CYC that the clock has had
  bool is_measured_ = true;               // or else the clock waits for its rate
};

}  // namespace branchline::formats::pt
