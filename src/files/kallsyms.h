#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace branchline::files {

// "ffffffffc1937000 T name\t[module]"
struct KallsymsLine {
  uint64_t address;
  char type;
  std::string_view name;
  std::string_view module;

  bool is_code() const { return (type | 0x20) == 't' || (type | 0x20) == 'w'; }
};

// `line` has no blanks around it.
std::optional<KallsymsLine> parse_kallsyms_line(std::string_view line);

// Of a symbol of the kernel itself.
std::optional<uint64_t> find_in_kallsyms(std::string_view text, std::string_view name);

}  // namespace branchline::files
