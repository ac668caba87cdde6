#include "decode/pt/tokens.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace branchline::decode::pt {
namespace {

constexpr size_t kFewTokens = 96;

// What a packet adds, given the zeros that are left over from those before.
struct Yield {
  std::array<uint8_t, 6> tokens;
  uint8_t count;
  uint8_t zeros;
};

constexpr bool is_tip(unsigned header) {
  return (header & kOpcodeMask) == kTipOpcode && kAddressBytes[header >> 5] > 0;
}

// Stops after `most` tokens. Returns how many bits of a TNT packet that takes.
constexpr int add_bits(Yield& yield, uint8_t header, size_t most) {
  int taken = 0;
  for (BranchBits bits(header >> 1); !bits.empty() && yield.count < most; bits.pop(), ++taken) {
    if (!bits.front() && ++yield.zeros < token::kOnlyZeros) continue;
    yield.tokens[yield.count++] = token::kBit | yield.zeros;
    yield.zeros = 0;
  }
  return taken;
}

// For each header, and each count of zeros. Packets other than TNT add nothing.
constexpr auto kYields = [] {
  std::array<std::array<Yield, 4>, 256> yields{};
  for (unsigned header = 0; header < yields.size(); ++header) {
    for (uint8_t zeros = 0; zeros < token::kOnlyZeros; ++zeros) {
      Yield& yield = yields[header][zeros];
      yield.zeros = zeros;
      if (is_short_tnt(header)) add_bits(yield, header, SIZE_MAX);
    }
  }
  return yields;
}();

constexpr auto kIsTntOrCyc = [] {
  std::array<bool, 256> headers{};
  for (unsigned header = 0; header < headers.size(); ++header) {
    headers[header] = is_short_tnt(header) || is_one_byte_cyc(header);
  }
  return headers;
}();

constexpr uint8_t tip_header(unsigned compression) { return compression << 5 | kTipOpcode; }

}  // namespace

void Tokens::read(const Config& config, const Bounds& bounds, const Reading& from, size_t wanted) {
  begin(from);
  bool more = true;
  while (more && count_ < wanted) more = read_window(config, bounds, std::min(wanted / 2, kWindow));
  while (more && zeros_ != 0 && count_ + 2 * sizeof(Yield) < kRoom) {
    more = take_packet(config, bounds, SIZE_MAX);
  }
  finish();
}

void Tokens::cut(const Config& config, const Bounds& bounds, const Reading& from, size_t count) {
  begin(from);
  // No byte gives more than six tokens.
  while (count - count_ > kFewTokens) {
    read_window(config, bounds, std::min((count - count_ - 1) / 6, kWindow));
  }
  while (count_ < count) take_packet(config, bounds, count - count_);
  finish();
}

void Tokens::begin(const Reading& from) {
  end_ = from;
  count_ = zeros_ = tip_count_ = tick_count_ = 0;
  ends_cleanly_ = true;
}

bool Tokens::read_window(const Config& config, const Bounds& bounds, size_t size) {
  return has_met_cyc_ && tick_count_ + kWindow <= ticks_.size()
             ? read_window<true>(config, bounds, size)
             : read_window<false>(config, bounds, size);
}

// Takes the packets that begin in the next `size` bytes. The order of TNTs and TIPs repeats as the
// program does, so it is left to the branch predictor. Where CYCs fall does not, so with kCycs
// those of one byte take the same instructions as a TNT.
template <bool kCycs>
bool Tokens::read_window(const Config& config, const Bounds& bounds, size_t size) {
  const uint8_t* const start = end_.at;
  if (start >= bounds.limit) return false;
  const uint8_t* const end = start + std::min<size_t>(size, bounds.limit - start);
  __builtin_prefetch(start + 4 * kWindow);

  std::array<Cyc, kCycs ? kWindow + 1 : 1> cycs;
  for (;;) {
    Cyc* cyc = cycs.data();
    const uint8_t* at = end_.at;
    size_t count = count_;
    size_t zeros = zeros_;
    size_t tip_count = tip_count_;
    uint64_t address = last_ip();
    const auto take_tip = [&](unsigned compression) {
      tips_[tip_count++] = address = expand_address(compression, load<uint64_t>(at + 1), address);
      tokens_[count++] = token::kTip | std::exchange(zeros, 0);
      at += 1 + kAddressBytes[compression];
    };
    while (at < end) {
      const size_t header = *at;
      if (kCycs ? kIsTntOrCyc[header] : is_short_tnt(header)) {
        if constexpr (kCycs) {
          *cyc = {static_cast<uint16_t>(count), static_cast<uint16_t>(zeros),
                  static_cast<uint16_t>(tip_count), static_cast<uint16_t>(at - start)};
          cyc += header & 1;
        }
        const Yield& yield = kYields[header][zeros];
        std::memcpy(&tokens_[count], &yield, sizeof yield);
        count += yield.count;
        zeros = yield.zeros;
        ++at;
      } else if (header == tip_header(1)) {
        take_tip(1);
      } else if (header == tip_header(2)) {
        take_tip(2);
      } else if (is_tip(header)) {
        take_tip(header >> 5);
      } else {
        break;
      }
    }
    end_.at = at;
    count_ = count;
    zeros_ = zeros;
    tip_count_ = tip_count;
    if (kCycs && !take_cycs(bounds, start, {cycs.data(), cyc})) return false;
    if (at >= end) return true;
    if (!take_timing(config, bounds)) return false;
  }
}

// If one of them reaches the end time, what was read behind it is taken back.
bool Tokens::take_cycs(const Bounds& bounds, const uint8_t* window, std::span<const Cyc> cycs) {
  for (const auto [token, zeros, tips, offset] : cycs) {
    end_.cyc_end = window + offset + 1;
    if (!end_.clock.on_cyc(window[offset] >> 3)) continue;
    ticks_[tick_count_++] = {token, zeros, end_.clock.now};
    if (end_.clock.now < bounds.end_time) continue;
    count_ = token;
    zeros_ = zeros;
    tip_count_ = tips;
    end_.at = end_.cyc_end;
    ends_cleanly_ = false;
    return false;
  }
  return true;
}

// Stops within a TNT packet after `most` tokens.
bool Tokens::take_packet(const Config& config, const Bounds& bounds, size_t most) {
  if (end_.at >= bounds.limit) return false;
  const uint8_t header = *end_.at;
  Yield yield{.zeros = static_cast<uint8_t>(zeros_)};
  if (is_tip(header)) {
    yield = {{static_cast<uint8_t>(token::kTip | zeros_)}, 1, 0};
    const uint64_t target = expand_address(header >> 5, load<uint64_t>(end_.at + 1), last_ip());
    tips_[tip_count_++] = target;
    end_.at += 1 + kAddressBytes[header >> 5];
  } else if (!is_short_tnt(header)) {
    return take_timing(config, bounds);
  } else if (const int taken = add_bits(yield, header, most);
             taken < BranchBits(header >> 1).size()) {
    end_.bits_taken = taken;
  } else {
    ++end_.at;
  }
  std::memcpy(&tokens_[count_], &yield, sizeof yield);
  count_ += yield.count;
  zeros_ = yield.zeros;
  return true;
}

// Whether the packet was one that may come between tokens.
bool Tokens::take_timing(const Config& config, const Bounds& bounds) {
  const uint8_t*& at = end_.at;
  const bool after_cyc = at == end_.cyc_end;
  if (*at != 0 && tick_count_ == ticks_.size()) return false;
  bool timed = false;
  if (*at == 0) {
    ++at;
    if (after_cyc) end_.cyc_end = at;
  } else if (*at == kMtcHeader) {
    at += 2;
    const Lookahead ahead(bounds.bytes.subspan(at - bounds.bytes.data()));
    timed = end_.clock.on_mtc(config, at[-1], after_cyc, ahead);
  } else if (is_short_cyc(at)) {
    timed = end_.clock.on_cyc(read_short_cyc(at));
    end_.cyc_end = at;
    has_met_cyc_ = true;
  } else {
    return false;
  }
  if (!timed) return true;
  const uint64_t now = end_.clock.now;
  ticks_[tick_count_++] = {static_cast<uint32_t>(count_), static_cast<uint32_t>(zeros_), now};
  ends_cleanly_ = now < bounds.end_time;
  return ends_cleanly_;
}

void Tokens::finish() {
  ends_cleanly_ = ends_cleanly_ && zeros_ == 0;
  end_.last_ip = last_ip();
  tokens_[count_] = 0;
}

}  // namespace branchline::decode::pt
