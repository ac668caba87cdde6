#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace branchline::symbols::dwarf {

// How a unit or a line table writes its numbers.
struct Encoding {
  bool is_big_endian = false;
  uint8_t offset_size = 4;
  uint8_t address_size = 8;
  uint16_t version = 0;

  // Linkers leave the DWARF of code that they discard, with one of these for its address.
  bool is_discarded(uint64_t address) const {
    return address <= 1 || address >= largest_address() - 1;
  }
  uint64_t largest_address() const { return address_size == 4 ? UINT32_MAX : UINT64_MAX; }
};

// Reads a section from an offset on. Past the end it reads zeros, which end every list in DWARF.
class Cursor {
 public:
  Cursor(std::string_view section, uint64_t offset, Encoding encoding)
      : encoding(encoding), rest_(section.substr(std::min<uint64_t>(offset, section.size()))) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint8_t byte() { return at_end() ? 0 : take(1)[0]; }

  uint64_t number(unsigned size) {
    uint64_t value = 0;
    for (unsigned i = 0; i < size; ++i) {
      const uint64_t next = byte();
      value = encoding.is_big_endian ? value << 8 | next : value | next << (8 * i % 64);
    }
    return value;
  }

  uint64_t offset() { return number(encoding.offset_size); }
  uint64_t address() { return number(encoding.address_size); }
  uint64_t uleb() { return leb(false); }
  // In two's complement.
  uint64_t sleb() { return leb(true); }

  std::string_view string() {
    const std::string_view text = take(rest_.find('\0'));
    take(1);
    return text;
  }

  // Passes over a part that starts with its length, which also says how wide its offsets are.
  Cursor part() {
    uint64_t length = number(4);
    const bool is_wide = length == UINT32_MAX;
    if (is_wide) length = number(8);
    Cursor inside(take(length), 0, encoding);
    inside.encoding.offset_size = is_wide ? 8 : 4;
    return inside;
  }

  Encoding encoding;

 private:
  uint64_t leb(bool is_signed) {
    uint64_t value = 0;
    for (uint64_t shift = 0;; shift += 7) {
      const uint64_t next = byte();
      if (shift < 64) value |= (next & 0x7f) << shift;
      if (next >= 0x80) continue;
      const bool is_negative = is_signed && (next & 0x40) != 0 && shift + 7 < 64;
      return is_negative ? value | UINT64_MAX << (shift + 7) : value;
    }
  }

  std::string_view rest_;
};

}  // namespace branchline::symbols::dwarf
