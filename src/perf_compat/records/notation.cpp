#include "perf_compat/records/notation.h"

#include "base/text.h"

namespace branchline::perf_compat {

std::string hex(uint64_t value) { return value == 0 ? "0" : fmt::format("{:#x}", value); }

void append_hex_bytes(std::string& out, Bytes bytes, std::string_view separator) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (const uint8_t byte : bytes) {
    out += separator;
    out += kDigits[byte >> 4];
    out += kDigits[byte & 15];
  }
}

void append_hex_row(std::string& out, Bytes row, size_t width) {
  const size_t missing = width - row.size();
  append_hex_bytes(out, row, " ");
  out.append(3 * missing + 2, ' ');
  for (const uint8_t byte : row) out += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
  out.append(missing, ' ');
  out += '\n';
}

std::string range_list(std::span<const int> numbers) {
  std::string list;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const int first = numbers[i];
    while (i + 1 < numbers.size() && numbers[i + 1] == numbers[i] + 1) ++i;
    append(list, "{}{}", list.empty() ? "" : ",", first);
    if (numbers[i] != first) append(list, "-{}", numbers[i]);
  }
  return list;
}

std::string size_with_unit(uint64_t bytes) {
  std::string_view units = "BKMG";
  for (; bytes >= 2048 && units.size() > 1; bytes /= 1024) units.remove_prefix(1);
  return fmt::format("{}{}", bytes, units[0]);
}

std::string bit_names(uint64_t bits, std::span<const std::string_view> names,
                      std::string_view separator) {
  std::string list;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if ((bits >> bit & 1) == 0 || names[bit].empty()) continue;
    if (!list.empty()) list += separator;
    list += names[bit];
  }
  return list;
}

}  // namespace branchline::perf_compat
