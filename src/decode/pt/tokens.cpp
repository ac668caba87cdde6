#include "decode/pt/tokens.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace branchline::decode::pt {
namespace {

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
    yield.tokens[yield.count++] = token::kPresent | yield.zeros;
    yield.zeros = 0;
  }
  return taken;
}

constexpr auto kYields = [] {
  std::array<std::array<Yield, 4>, 256> yields{};
  for (unsigned header = 0; header < yields.size(); ++header) {
    for (uint8_t zeros = 0; zeros < token::kOnlyZeros; ++zeros) {
      Yield& yield = yields[header][zeros];
      if (is_short_tnt(header)) {
        yield.zeros = zeros;
        add_bits(yield, header, SIZE_MAX);
      } else if (is_tip(header)) {
        yield = {{static_cast<uint8_t>(token::kPresent | token::kTip | zeros)}, 1, 0};
      } else {
        yield.zeros = zeros;
      }
    }
  }
  return yields;
}();

// This compiles to SSE2 and to NEON.
using Vector = uint8_t __attribute__((vector_size(16)));

// The size of the packet that each byte would start; 0 unless that is a TNT or a TIP, or with
// kCycs a CYC of one byte.
template <bool kCycs>
Vector sizes_of(Vector headers) {
  const auto where = [](auto mask, uint8_t size) { return std::bit_cast<Vector>(mask) & size; };
  const auto tips = [&](unsigned compression) {
    const auto header = static_cast<uint8_t>(compression << 5 | kTipOpcode);
    return where(headers == header, 1 + kAddressBytes[compression]);
  };
  return where(((headers & 1) == 0) & (headers > kExtendedHeader), 1) | tips(1) | tips(2) |
         tips(kSignExtended) | tips(4) | tips(kWholeAddress) |
         where((headers & 7) == 3, kCycs ? 1 : 0);
}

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
  while (count - count_ > 6 * sizeof(Vector)) {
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

// Takes the packets that begin in the next `size` bytes. With their sizes worked out beforehand,
// going from one to the next takes one load.
template <bool kCycs>
bool Tokens::read_window(const Config& config, const Bounds& bounds, size_t size) {
  const uint8_t* const start = end_.at;
  if (start >= bounds.limit) return false;
  size = std::min<size_t>(size, bounds.limit - start);
  std::array<uint8_t, kWindow + 2 * sizeof(Vector)> sizes;
  for (size_t at = 0; at < size; at += sizeof(Vector)) {
    const Vector some = sizes_of<kCycs>(load<Vector>(start + at));
    std::memcpy(&sizes[at], &some, sizeof some);
  }
  std::memset(&sizes[size], 0, sizeof(Vector));
  __builtin_prefetch(start + 4 * kWindow);

  std::array<Cyc, kCycs ? kWindow + 1 : 1> cycs;
  for (size_t at = 0;; at = end_.at - start) {
    Cyc* cyc = cycs.data();
    size_t count = count_;
    size_t zeros = zeros_;
    Tip* tip = &tips_[tip_count_];
    for (size_t step = sizes[at]; step != 0; at += step, step = sizes[at]) {
      const size_t header = start[at];
      const Yield& yield = kYields[header][zeros];
      std::memcpy(&tokens_[count], &yield, sizeof yield);
      *tip = {count, std::bit_cast<uintptr_t>(start + at)};
      tip += header & 1;
      if constexpr (kCycs) {
        const size_t is_cyc = header & header >> 1 & 1;
        *cyc = {static_cast<uint32_t>(count), static_cast<uint16_t>(zeros),
                static_cast<uint16_t>(at)};
        cyc += is_cyc;
        tip -= is_cyc;
      }
      count += yield.count;
      zeros = yield.zeros;
    }
    count_ = count;
    zeros_ = zeros;
    tip_count_ = tip - tips_.data();
    end_.at = start + at;
    if (kCycs && !take_cycs(bounds, start, {cycs.data(), cyc})) return false;
    if (at >= size) return true;
    if (!take_timing(config, bounds)) return false;
  }
}

// If one of them reaches the end time, what was read behind it is taken back.
bool Tokens::take_cycs(const Bounds& bounds, const uint8_t* window, std::span<const Cyc> cycs) {
  for (const auto [token, zeros, offset] : cycs) {
    end_.cyc_end = window + offset + 1;
    if (!end_.clock.on_cyc(window[offset] >> 3)) continue;
    ticks_[tick_count_++] = {token, zeros, end_.clock.now};
    if (end_.clock.now < bounds.end_time) continue;
    count_ = token;
    zeros_ = zeros;
    while (tip_count_ != 0 && tips_[tip_count_ - 1].token >= token) --tip_count_;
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
    yield = kYields[header][zeros_];
    tips_[tip_count_++] = {count_, std::bit_cast<uintptr_t>(end_.at)};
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
  uint64_t address = end_.last_ip;
  for (Tip& tip : std::span(tips_).first(tip_count_)) {
    const auto* packet = std::bit_cast<const uint8_t*>(tip.target);
    address = tip.target = expand_address(*packet >> 5, load<uint64_t>(packet + 1), address);
  }
  end_.last_ip = address;
}

}  // namespace branchline::decode::pt
