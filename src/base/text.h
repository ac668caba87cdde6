#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace branchline {

void vappend(std::string& out, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void append(std::string& out, fmt::format_string<Args...> format, Args&&... args) {
  vappend(out, format, fmt::make_format_args(args...));
}

// Pads to a width in bytes, as printf does and as parsers of perf's columns expect.
void append_left(std::string& out, std::string_view text, size_t width);
void append_right(std::string& out, std::string_view text, size_t width);

// Text from a recording or a binary, made safe for a terminal and for line-based parsers:
// control characters and malformed UTF-8 become \xNN.
std::string printable(std::string_view text);

// Two digits for each byte, as build IDs are written.
std::string hex_digits(std::string_view bytes);

std::string_view trim(std::string_view text);

// The trimmed, non-empty parts of a list.
std::vector<std::string_view> split(std::string_view text, char separator);

// A whole string as a number. In base 10, a 0x prefix switches to hexadecimal.
std::optional<uint64_t> parse_unsigned(std::string_view text, int base = 10);

}  // namespace branchline
