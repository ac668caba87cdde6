// Reads trace whose TIPs may be deferred. Only the code tells where such a TIP belongs among the
// bits, so they are kept apart, and the sprint cuts the tokens as it goes.

#include <algorithm>
#include <cstring>
#include <utility>

#include "formats/pt/tokens.h"

namespace branchline::formats::pt {
namespace {

constexpr uint64_t kEachByte = 0x0101010101010101;

// For each header, a byte for each of its bits, which is 1 if the branch was not taken. The last
// byte is their number.
constexpr auto kSpread = [] {
  std::array<std::array<uint8_t, 8>, 256> spread{};
  for (unsigned header = 0; header < spread.size(); ++header) {
    uint8_t& count = spread[header].back();
    for (BranchBits bits(is_short_tnt(header) ? header >> 1 : 0); !bits.empty(); bits.pop()) {
      spread[header][count++] = bits.front() ? 0 : 1;
    }
  }
  return spread;
}();

}  // namespace

void Tokens::take_common_apart(const uint8_t* end) {
  const uint8_t* at = now_.reading.cursor.at;
  size_t bits = now_.bits();
  size_t tips = now_.tips;
  size_t tnt_start = now_.tnt_start;
  uint64_t address = now_.reading.last_ip;
  const auto take_byte = [&](size_t header) {
    std::memcpy(&not_taken_[bits], &kSpread[header], sizeof kSpread[header]);
    bits += kSpread[header].back();
  };
  const auto take_tip = [&](unsigned compression) {
    tips_[tips] = address = expand_address(compression, load<uint64_t>(at + 1), address);
    places_[tips++] = {static_cast<uint16_t>(tnt_start), static_cast<uint16_t>(bits), token::kTip};
    at += 1 + kAddressBytes[compression];
  };
  while (at < end) {
    const size_t header = *at;
    if ((header & 1) == 0 && header != kExtendedHeader) {
      tnt_start = std::max(tnt_start, bits & -size_t{header != 0});
      take_byte(header);
      ++at;
    } else if (header == tip_header(1)) {
      take_tip(1);
    } else if (header == tip_header(2)) {
      take_tip(2);
    } else if (is_tip(header)) {
      take_tip(header >> 5);
    } else if (is_long_tnt(at)) {
      tnt_start = bits;
      split_long_tnt(at, take_byte);
      at += 8;
    } else {
      break;
    }
  }
  now_.reading.cursor.at = at;
  now_.reading.last_ip = address;
  now_.tokens = bits + tips;
  now_.tips = tips;
  now_.tnt_start = tnt_start;
}

// The token that starts at each bit, eight at a time.
void Tokens::find_tokens_at_bits() {
  const size_t bits = now_.bits();
  places_[now_.tips] = {UINT16_MAX, static_cast<uint16_t>(bits), 0};
  std::fill_n(&not_taken_[bits], 16, 0);
  for (size_t bit = 0; bit <= bits; bit += 8) {
    const auto one = load<uint64_t>(&not_taken_[bit]);
    const uint64_t two = one & load<uint64_t>(&not_taken_[bit + 1]);
    const uint64_t three = two & load<uint64_t>(&not_taken_[bit + 2]);
    const uint64_t tokens = one + two + three + (token::kBit | token::kDeferred) * kEachByte;
    const uint64_t lengths = kEachByte + one + two;
    std::memcpy(&tokens_[bit], &tokens, sizeof tokens);
    std::memcpy(&lengths_[bit], &lengths, sizeof lengths);
  }
}

void Tokens::cut_apart(size_t bits, size_t tips) {
  constexpr size_t kFewBits = 64;
  is_overrun_ = false;
  while (checkpoints_.size() > 1 && checkpoints_.back().bits() >= bits) checkpoints_.pop_back();
  now_ = checkpoints_.back();
  while (bits > now_.bits() + kFewBits) {
    read_window(std::min((bits - now_.bits() - kLongTntBits) / kShortTntBits, kWindow));
  }
  Reading& reading = now_.reading;
  while (now_.bits() < bits || now_.tips < tips) {
    const uint8_t* const packet = reading.cursor.at;
    const size_t before = now_.bits();
    take_common_apart(packet + 1);
    if (reading.cursor.at == packet) take_rare();
    if (now_.bits() <= bits) continue;
    reading.unused = is_short_tnt(*packet) ? BranchBits(*packet >> 1) : long_tnt_bits(packet);
    for (size_t bit = before; bit < bits; ++bit) reading.unused.pop();
    now_.tokens = bits + now_.tips;
  }
}

// `starts` has the place of each of the sprint's tokens, and then that of their end.
void Tokens::renumber(std::span<const uint16_t> starts) {
  constexpr size_t kStride = 16;
  size_t token = 0;
  const auto token_at = [&](size_t place) {
    while (token + kStride < starts.size() && starts[token + kStride] <= place) token += kStride;
    while (token + 1 < starts.size() && starts[token + 1] <= place) ++token;
    return token;
  };
  for (Tick& tick : std::span(ticks_).first(now_.ticks)) {
    const size_t place = std::exchange(tick.token, token_at(tick.token));
    if (tick.zeros != Tick::kInPause) tick.zeros = place - starts[tick.token];
  }
  token = 0;
  for (Pause& pause : std::span(pauses_).first(now_.pauses)) pause.token = token_at(pause.token);
}

}  // namespace branchline::formats::pt
