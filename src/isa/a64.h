#pragma once

#include <cstdint>

// The A64 instructions with which code forms an address.
namespace branchline::isa::a64 {

constexpr unsigned target_register(uint32_t word) { return word & 31; }
constexpr unsigned base_register(uint32_t word) { return word >> 5 & 31; }

constexpr bool is_adr(uint32_t word) { return (word & 0x9f000000) == 0x10000000; }
constexpr bool is_adrp(uint32_t word) { return (word & 0x9f000000) == 0x90000000; }
// Of either.
constexpr uint64_t formed_address(uint32_t word, uint64_t address) {
  const uint64_t field = (word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3);
  const uint64_t distance = (field ^ 0x100000) - 0x100000;
  return is_adrp(word) ? (address & ~uint64_t{0xfff}) + (distance << 12) : address + distance;
}

// Both on 64 bits, with an unsigned immediate.
constexpr bool is_add(uint32_t word) { return (word & 0xffc00000) == 0x91000000; }
constexpr bool is_load(uint32_t word) { return (word & 0xffc00000) == 0xf9400000; }
constexpr uint64_t offset(uint32_t word) {
  return uint64_t{word >> 10 & 0xfff} << (is_load(word) ? 3 : 0);
}

}  // namespace branchline::isa::a64
