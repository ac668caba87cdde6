#include "formats/pt/tokens.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "formats/pt/byte_masks.h"

namespace branchline::formats::pt {
namespace {

// What a packet adds, given the zeros that are left over from those before.
struct alignas(8) Yield {
  std::array<uint8_t, kShortTntBits> tokens;
  uint8_t count;
};

// Takes bits until the next token is whole. Returns it, or 0 if they run out before.
constexpr uint8_t next_token(BranchBits& bits, size_t& zeros) {
  while (!bits.empty()) {
    const bool taken = bits.front();
    bits.pop();
    if (taken || ++zeros == token::kOnlyZeros) return token::kBit | std::exchange(zeros, 0);
  }
  return 0;
}

// For each header. Packets other than TNT add nothing.
struct Yields {
  std::array<std::array<Yield, 4>, 256> by_zeros;
  // A byte for each count of zeros: eight times the count afterwards. So a shift, which is quicker
  // than a load, leads from one packet's zeros to the next's.
  std::array<uint32_t, 256> zeros_after;
};

constexpr Yields kYields = [] {
  Yields yields{};
  for (unsigned header = 0; header < 256; ++header) {
    for (size_t before = 0; before < token::kOnlyZeros; ++before) {
      Yield& yield = yields.by_zeros[header][before];
      BranchBits bits(is_short_tnt(header) ? header >> 1 : 0);
      size_t zeros = before;
      while (const uint8_t token = next_token(bits, zeros)) yield.tokens[yield.count++] = token;
      yields.zeros_after[header] |= 8 * zeros << 8 * before;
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

}  // namespace

bool Tokens::read(const Bounds& bounds, const Reading& from, size_t wanted) {
  constexpr int kPacketsToEndOn = 8;
  bounds_ = bounds;
  const uint8_t* const start = from.cursor.at;
  last_window_ = start + std::min<ptrdiff_t>(bounds.packets.limit - start, kMostBytes);
  now_ = {from};
  is_overrun_ = false;
  anchors_.assign(1, now_);
  checkpoints_.assign(1, now_);
  if (sums_cycles_ && from.clock.crystal.aligned) {
    read_summing(wanted);
    wanted = std::min(wanted, now_.tokens + 1);
    go_back_to_anchor(now_.tokens);
  }

  bool more = read_window(kWindow);
  while (more && now_.tokens < wanted && now_.reading.cursor.at < last_window_) {
    checkpoints_.push_back(now_);
    more = read_window(kWindow);
  }
  for (int left = kPacketsToEndOn; more && now_.zeros != 0 && left != 0; --left) {
    more = take_packet(SIZE_MAX);
  }
  if (keeps_tips_apart_) {
    if (is_overrun_) cut_apart(now_.bits(), now_.tips);
    find_tokens_at_bits();
  } else {
    if (is_overrun_ || now_.zeros != 0 || !has_anchor_for(now_.tokens)) cut(now_.tokens);
    tokens_[now_.tokens] = 0;
  }
  return more && now_.tokens != 0 && now_.reading.unused.empty();
}

void Tokens::cut(size_t count) {
  constexpr size_t kFewTokens = 64;
  is_overrun_ = false;
  if (!has_anchor_for(count)) go_back_to_anchor(count);
  while (checkpoints_.size() > 1 && checkpoints_.back().tokens >= count) checkpoints_.pop_back();
  now_ = checkpoints_.back();
  // No byte gives more than six tokens, but the last packet may reach out of the window.
  while (count - now_.tokens > kFewTokens) {
    read_window(std::min((count - now_.tokens - kLongTntBits) / kShortTntBits, kWindow));
  }
  while (now_.tokens < count) take_packet(count);
  tokens_[count] = 0;
}

bool Tokens::can_estimate(size_t token) const {
  const auto after = std::ranges::upper_bound(ticks(), token, {}, &Tick::token);
  const bool ticked = after != ticks().begin();
  const uint64_t now = ticked ? after[-1].now : anchors_.front().reading.clock.now;
  const uint64_t instructions =
      (ticked ? token + 1 - after[-1].token : token + 1) * token::kMostInstructions +
      (ticked ? 0 : bounds_.instructions);
  return now < bounds_.end_time &&
         now_.reading.clock.ticks_for(config_, instructions) < bounds_.end_time - now;
}

// Leaves it to take_rare() unless it simply gives a time short of the end.
inline bool Tokens::take_mtc(uint8_t mtc, const Output& output) {
  Clock& clock = now_.reading.clock;
  if (!clock.crystal.aligned || output.cursor.cyc_end != nullptr) return false;
  Crystal crystal = clock.crystal;
  const uint64_t now = std::max(clock.now, crystal.advance(config_, mtc));
  if (now >= bounds_.end_time) return false;
  clock.crystal = crystal;
  clock.now = now;
  ticks_[now_.ticks++] = {static_cast<uint32_t>(output.token - tokens_.data()),
                          static_cast<uint32_t>(output.shift / 8), now};
  return true;
}

// Takes the TNTs, TIPs and CYCs that begin in the next `size` bytes, at most kMaskedBytes. The
// order of TNTs and TIPs repeats as the program does, so it is left to the branch predictor.
// Returns false at another packet.
template <Tokens::Cycs kCycs>
inline bool Tokens::take_masked(size_t size, Output& output) {
  const uint8_t* const start = output.cursor.at;
  const uint64_t all = ~uint64_t{0} >> (kMaskedBytes - size);
  uint64_t cycs = kCycs == Cycs::kSummed ? mask_of_bytes(start, size, 7, 3) : 0;
  uint64_t headers = all & ~mask_of_bytes(start, size, 0xff, 0) & ~cycs;
  const uint8_t* end = start;  // of the last packet that has more than a header
  unsigned at = 0;
  const auto pass = [&](unsigned bytes) {
    const uint64_t others = ~(((uint64_t{1} << bytes) - 1) << at);
    headers &= others;
    cycs &= others;
    end = start + at + bytes;
  };
  const auto take_byte = [&](size_t header) {
    const auto* yields = reinterpret_cast<const uint8_t*>(&kYields.by_zeros[header]);
    std::memcpy(output.token, yields + output.shift, sizeof(Yield));
    output.token += yields[output.shift + offsetof(Yield, count)];
    output.shift = static_cast<uint8_t>(kYields.zeros_after[header] >> output.shift);
  };
  const auto take_tip = [&](unsigned compression) {
    *output.tip++ = output.last_ip =
        expand_address(compression, load<uint64_t>(start + at + 1), output.last_ip);
    *output.token++ = token::kTip | std::exchange(output.shift, 0) / 8;
    pass(1 + kAddressBytes[compression]);
  };
  while (headers != 0) {
    at = std::countr_zero(headers);
    const size_t header = start[at];
    if (kCycs == Cycs::kTimed ? kIsTntOrCyc[header] : is_short_tnt(header)) {
      if constexpr (kCycs == Cycs::kTimed) {
        *output.cyc = {start + at, static_cast<uint32_t>(output.token - tokens_.data()),
                       static_cast<uint32_t>(output.shift / 8)};
        output.cyc += header & 1;
      }
      take_byte(header);
      headers &= headers - 1;
    } else if (header == tip_header(1)) {
      take_tip(1);
    } else if (header == tip_header(2)) {
      take_tip(2);
    } else if (is_tip(header)) {
      take_tip(header >> 5);
    } else if (const uint8_t* cyc = start + at; kCycs == Cycs::kSummed && is_short_cyc(cyc)) {
      output.cycles += read_short_cyc(cyc);
      output.cursor.cyc_end = cyc;
      pass(2);
    } else if (kCycs == Cycs::kRare && header == kMtcHeader && take_mtc(start[at + 1], output)) {
      pass(2);
    } else if (is_long_tnt(start + at)) {
      split_long_tnt(start + at, take_byte);
      pass(8);
    } else {
      cycs &= (uint64_t{1} << at) - 1;
      break;
    }
  }
  if (kCycs == Cycs::kSummed && cycs != 0) {
    output.cycles += sum_of_cycs(start, cycs);
    output.cursor.cyc_end = std::max(output.cursor.cyc_end, start + std::bit_width(cycs));
  }
  output.cursor.at = headers != 0 ? start + at : std::max(end, start + size);
  return headers == 0;
}

template <Tokens::Cycs kCycs>
void Tokens::take_common(const uint8_t* end, Cyc*& cyc) {
  Reading& reading = now_.reading;
  Output output{reading.cursor,    reading.last_ip, &tokens_[now_.tokens],
                &tips_[now_.tips], 8 * now_.zeros,  cyc};
  while (take_masked<kCycs>(std::min<size_t>(end - output.cursor.at, kMaskedBytes), output) &&
         output.cursor.at < end) {
  }
  reading.cursor = output.cursor;
  reading.last_ip = output.last_ip;
  now_.tokens = output.token - tokens_.data();
  now_.tips = output.tip - tips_.data();
  now_.zeros = output.shift / 8;
  cycles_ += output.cycles;
  cyc = output.cyc;
}

// Takes the packets that begin in the next `size` bytes.
bool Tokens::read_window(size_t size) {
  const uint8_t* const start = now_.reading.cursor.at;
  if (start >= bounds_.packets.limit) return false;
  __builtin_prefetch(start + 8 * kWindow);
  __builtin_prefetch(start + 8 * kWindow + kWindow / 2);
  const uint8_t* const end = start + std::min<size_t>(size, bounds_.packets.limit - start);
  return config_.cyc ? read_window<Cycs::kTimed>(end) : read_window<Cycs::kRare>(end);
}

template <Tokens::Cycs kCycs>
bool Tokens::read_window(const uint8_t* end) {
  std::array<Cyc, kCycs == Cycs::kTimed ? kWindow + 1 : 1> cycs;
  do {
    Cyc* cyc = cycs.data();
    keeps_tips_apart_ ? take_common_apart(end) : take_common<kCycs>(end, cyc);
    if constexpr (kCycs == Cycs::kTimed) {
      time_cycs({cycs.data(), cyc});
      if (is_overrun_) return false;
    }
  } while (now_.reading.cursor.at < end && take_rare() && now_.reading.cursor.at < end);
  return now_.reading.cursor.at >= end && !is_overrun_;
}

// If one of them reaches the end time, the tokens behind it are taken back.
void Tokens::time_cycs(std::span<const Cyc> cycs) {
  Clock& clock = now_.reading.clock;
  for (const auto [cyc, token, zeros] : cycs) {
    now_.reading.cursor.cyc_end = cyc + 1;
    if (!clock.on_cyc(*cyc >> 3)) continue;
    ticks_[now_.ticks++] = {token, zeros, clock.now};
    if (clock.now < bounds_.end_time) continue;
    now_.tokens = token;
    is_overrun_ = true;
    return;
  }
}

// CYCs are scaled by the time up to the next MTC. Coming to that MTC saves looking ahead for it,
// and time never steps back, so the sum of the CYCs moves the clock as they would one by one.
void Tokens::read_summing(size_t wanted) {
  Cursor& cursor = now_.reading.cursor;
  Clock& clock = now_.reading.clock;
  cycles_ = 0;
  counted_cyc_ = cursor.cyc_end;
  is_measured_ = true;
  while (now_.tokens < wanted && cursor.at < last_window_) {
    __builtin_prefetch(cursor.at + 8 * kWindow);
    __builtin_prefetch(cursor.at + 8 * kWindow + kWindow / 2);
    const uint8_t* const end = cursor.at + std::min<size_t>(kWindow, last_window_ - cursor.at);
    Cyc* none = nullptr;
    take_common<Cycs::kSummed>(end, none);
    if (cursor.at >= end) continue;

    const bool anchors = *cursor.at == kMtcHeader && cursor.follows_cyc();
    if (anchors && !std::exchange(is_measured_, true))
      clock.measure(config_, cycles_, cursor.at[1]);
    settle_cycles();
    if (!anchors) {
      if (clock.now >= bounds_.end_time || !take_rare()) return;
      counted_cyc_ = cursor.cyc_end;
      continue;
    }
    clock.anchor_at_mtc(config_, cursor.at[1]);
    cursor.at += 2;
    if (clock.now >= bounds_.end_time) return;
    anchors_.push_back(now_);
    is_measured_ = false;
  }
}

void Tokens::settle_cycles() {
  Clock& clock = now_.reading.clock;
  if (!std::exchange(is_measured_, true)) {
    clock.measure(config_, bounds_.packets.from(anchors_.back().reading.cursor.at));
  }
  const uint8_t* const cyc_end = now_.reading.cursor.cyc_end;
  if (std::exchange(counted_cyc_, cyc_end) != cyc_end) clock.on_cyc(std::exchange(cycles_, 0));
}

// The times of the first `count` tokens can be worked out from the last anchor if a branch was
// taken after it.
bool Tokens::has_anchor_for(size_t count) const {
  const auto is_taken = [](uint8_t one) { return (one & token::kZerosMask) != token::kOnlyZeros; };
  const size_t first = anchors_.back().tokens;
  return anchors_.size() == 1 ||
         (first < count && std::any_of(&tokens_[first], &tokens_[count], is_taken));
}

void Tokens::go_back_to_anchor(size_t count) {
  while (!has_anchor_for(count)) anchors_.pop_back();
  now_ = anchors_.back();
  is_overrun_ = false;
  if (anchors_.size() > 1) {
    now_.reading.clock.measure(config_, bounds_.packets.from(now_.reading.cursor.at));
    add_tick(now_.zeros);
  }
  checkpoints_.assign(1, now_);
}

// Stops within a TNT packet once there are `most` tokens.
bool Tokens::take_packet(size_t most) {
  Reading& reading = now_.reading;
  const uint8_t*& at = reading.cursor.at;
  if (at >= bounds_.packets.limit) return false;
  if (is_tip(*at)) {
    tips_[now_.tips++] = reading.last_ip = address_at(at, reading.last_ip);
    tokens_[now_.tokens++] = token::kTip | std::exchange(now_.zeros, 0);
    at += size_with_address(*at);
    return true;
  }
  const bool is_short = is_short_tnt(*at);
  if (is_short && now_.tokens + kShortTntBits < most) {
    const Yield& yield = kYields.by_zeros[*at][now_.zeros];
    std::memcpy(&tokens_[now_.tokens], &yield, sizeof yield);
    now_.tokens += yield.count;
    now_.zeros = static_cast<uint8_t>(kYields.zeros_after[*at++] >> 8 * now_.zeros) / 8;
    return true;
  }
  if (!is_short && !is_long_tnt(at)) return take_rare();
  reading.unused = is_short ? BranchBits(*at >> 1) : long_tnt_bits(at);
  at += is_short ? 1 : 8;
  while (now_.tokens < most) {
    const uint8_t token = next_token(reading.unused, now_.zeros);
    if (token == 0) break;
    tokens_[now_.tokens++] = token;
  }
  return true;
}

// Whether it was a packet that a sprint can pass.
bool Tokens::take_rare() {
  Cursor& cursor = now_.reading.cursor;
  const uint8_t* const start = cursor.at;
  now_.tnt_start = now_.bits();
  if ((*start & kOpcodeMask) == kTipDisableOpcode) return take_pause();
  if (is_host_pip(start)) {
    cursor.at += 8;
    return true;
  }
  if (pass_timing(config_, bounds_.packets, cursor, now_.reading.clock)) add_tick(now_.zeros);
  return cursor.at != start && !is_overrun_;
}

bool Tokens::take_pause() {
  Reading& reading = now_.reading;
  const uint8_t* const start = reading.cursor.at;
  const size_t size = size_of_plain_disable(config_, *start);
  if (!bounds_.takes_pauses || size == 0) return false;
  const uint64_t target = size > 1 ? address_at(start, reading.last_ip) : 0;

  Cursor cursor{start + size, reading.cursor.cyc_end};
  Clock clock = reading.clock;
  const bool timed = pass_timing(config_, bounds_.packets, cursor, clock);
  const uint8_t header = *cursor.at;
  if (cursor.at >= bounds_.packets.limit || (header & kOpcodeMask) != kTipEnableOpcode ||
      kAddressBytes[header >> 5] <= 0 || clock.now >= bounds_.end_time ||
      (!timed && (sums_cycles_ || !can_estimate(now_.tokens)))) {
    return false;
  }
  reading.last_ip = address_at(cursor.at, size > 1 ? target : reading.last_ip);
  reading.cursor = {cursor.at + size_with_address(header), cursor.cyc_end};
  reading.clock = clock;
  if (timed) add_tick(Tick::kInPause);
  pauses_[now_.pauses++] = {static_cast<uint32_t>(now_.tokens), timed, target};
  const uint8_t ending = config_.filters.empty() ? token::kPause : token::kLeave;
  if (keeps_tips_apart_) {
    places_[now_.tips] = {UINT16_MAX, static_cast<uint16_t>(now_.bits()), ending};
  } else {
    tokens_[now_.tokens] = ending | std::exchange(now_.zeros, 0);
  }
  tips_[now_.tips++] = reading.last_ip;
  ++now_.tokens;
  return true;
}

void Tokens::add_tick(size_t zeros) {
  const uint64_t now = now_.reading.clock.now;
  ticks_[now_.ticks++] = {static_cast<uint32_t>(now_.tokens), static_cast<uint32_t>(zeros), now};
  if (now >= bounds_.end_time) is_overrun_ = true;
}

}  // namespace branchline::formats::pt
