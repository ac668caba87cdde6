// RFC 1321.

#include "base/md5.h"

#include <array>
#include <bit>
#include <cmath>
#include <string>

namespace branchline {
namespace {

using Md5State = std::array<uint32_t, 4>;
constexpr size_t kMd5Block = 64;

std::array<uint32_t, 64> md5_sines() {
  std::array<uint32_t, 64> sines{};
  for (size_t i = 0; i < sines.size(); ++i) {
    sines[i] = static_cast<uint32_t>(std::ldexp(std::abs(std::sin(i + 1.0)), 32));
  }
  return sines;
}

void digest_block(std::string_view block, Md5State& state) {
  constexpr std::array<int, 16> kShifts = {7, 12, 17, 22, 5, 9,  14, 20,
                                           4, 11, 16, 23, 6, 10, 15, 21};
  static const std::array<uint32_t, 64> sines = md5_sines();
  std::array<uint32_t, 16> words{};
  for (size_t i = 0; i < kMd5Block; ++i) {
    words[i / 4] |= uint32_t{static_cast<uint8_t>(block[i])} << (i % 4 * 8);
  }
  auto [a, b, c, d] = state;
  for (uint32_t step = 0; step < sines.size(); ++step) {
    const uint32_t round = step / 16;
    const Md5State mixed = {(b & c) | (~b & d), (b & d) | (c & ~d), b ^ c ^ d, c ^ (b | ~d)};
    const Md5State word = {step, 5 * step + 1, 3 * step + 5, 7 * step};
    const uint32_t sum = a + mixed[round] + sines[step] + words[word[round] % 16];
    a = d;
    d = c;
    c = b;
    b += std::rotl(sum, kShifts[4 * round + step % 4]);
  }
  state = {state[0] + a, state[1] + b, state[2] + c, state[3] + d};
}

}  // namespace

uint64_t md5_prefix(std::string_view text) {
  std::string padded = std::string(text) + '\x80';
  padded.resize((padded.size() + 8 + kMd5Block - 1) / kMd5Block * kMd5Block - 8);
  for (int shift = 0; shift < 64; shift += 8) {
    padded += static_cast<char>(uint64_t{text.size()} * 8 >> shift);
  }
  Md5State state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
  for (size_t at = 0; at < padded.size(); at += kMd5Block) {
    digest_block(std::string_view(padded).substr(at, kMd5Block), state);
  }
  return uint64_t{state[1]} << 32 | state[0];
}

}  // namespace branchline
