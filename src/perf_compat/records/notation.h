#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"

// Ways of writing values that several of perf's texts share.
namespace branchline::perf_compat {

// As printf's %#x writes it: "0x1f", but "0".
std::string hex(uint64_t value);

// "1f00", with `separator` before each byte.
void append_hex_bytes(std::string& out, Bytes bytes, std::string_view separator = {});

// One row of a hex dump: the bytes, then the same as characters, each padded to `width` bytes.
void append_hex_row(std::string& out, Bytes row, size_t width);

// "0-3,8", from numbers in rising order.
std::string range_list(std::span<const int> numbers);

// "4K", rounded down.
std::string size_with_unit(uint64_t bytes);

// The names of the set bits, lowest first. Bits with no name are left out.
std::string bit_names(uint64_t bits, std::span<const std::string_view> names,
                      std::string_view separator);

}  // namespace branchline::perf_compat
