#include "files/kallsyms.h"

#include "base/text.h"
#include "base/text_lines.h"

namespace branchline::files {

std::optional<KallsymsLine> parse_kallsyms_line(std::string_view line) {
  const auto address = parse_unsigned(take_word(line), 16);
  const std::string_view type = take_word(line);
  const std::string_view name = take_word(line);
  if (!address || type.size() != 1 || name.empty()) return std::nullopt;
  return KallsymsLine{*address, type[0], name, line};
}

std::optional<uint64_t> find_in_kallsyms(std::string_view text, std::string_view name) {
  TextLines lines(text);
  for (std::string_view line; !(line = lines.next()).empty();) {
    if (!line.ends_with(name)) continue;
    const auto symbol = parse_kallsyms_line(line);
    if (symbol && symbol->name == name) return symbol->address;
  }
  return std::nullopt;
}

}  // namespace branchline::files
