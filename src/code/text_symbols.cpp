#include <algorithm>
#include <optional>
#include <vector>

#include "base/text.h"
#include "code/symbol_readers.h"

namespace branchline::code {
namespace {

using Binding = SymbolTable::Binding;

// Takes the first word off `line`.
std::string_view take_word(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  const std::string_view word(line.begin(), std::ranges::find_if(line, is_blank));
  line = {std::find_if_not(word.end(), line.end(), is_blank), line.end()};
  return word;
}

// "ffffffffc1937000 T name\t[module]"
struct KallsymsLine {
  uint64_t address;
  char type;
  std::string_view name;
  std::string_view module;
};

std::optional<KallsymsLine> parse_kallsyms_line(std::string_view line) {
  const auto address = parse_unsigned(take_word(line), 16);
  const std::string_view type = take_word(line);
  const std::string_view name = take_word(line);
  if (!address || type.size() != 1 || name.empty()) return std::nullopt;
  return KallsymsLine{*address, type[0], name, line};
}

bool is_wanted(const KallsymsLine& line) {
  const char type = static_cast<char>(line.type | 0x20);  // in lower case
  const bool code_or_data = type == 't' || type == 'w' || type == 'd' || type == 'b';
  return code_or_data && !line.name.starts_with('$') &&
         line.name != "__entry_SYSCALL_64_trampoline";
}

Binding binding_of(char type) {
  if (type == 'W') return Binding::kWeak;
  return type >= 'A' && type <= 'Z' ? Binding::kGlobal : Binding::kLocal;
}

}  // namespace

void read_kallsyms(std::string_view text, const history::File& file, SymbolTable& table) {
  const bool is_module = file.kind == history::File::Kind::kModule;
  const std::string_view module = is_module ? file.short_name : std::string_view();
  std::vector<KallsymsLine> lines;
  std::optional<uint64_t> relocation;
  if (file.anchor_symbol.empty()) relocation = 0;
  const std::vector<std::string_view> text_lines = split(text, '\n');
  if (!is_module) lines.reserve(text_lines.size());
  for (const std::string_view text_line : text_lines) {
    if (!text_line.ends_with(module)) continue;
    const auto line = parse_kallsyms_line(text_line);
    if (!line || line->module != module) continue;
    if (!relocation && line->name == file.anchor_symbol) {
      relocation = file.anchor_address - line->address;
    }
    // A kernel that hides its addresses lists them all as 0.
    if (line->address != 0 && is_wanted(*line)) lines.push_back(*line);
  }
  if (!relocation) return;
  for (const KallsymsLine& line : lines) {
    table.add(line.name, line.address + *relocation, 0, binding_of(line.type));
  }
  table.tidy();
}

void read_perf_map(std::string_view text, SymbolTable& table) {
  constexpr size_t kShortestName = 3;  // perf drops shorter ones
  for (std::string_view line : split(text, '\n')) {
    const auto start = parse_unsigned(take_word(line), 16);
    const auto size = parse_unsigned(take_word(line), 16);
    if (start && size && line.size() >= kShortestName) {
      table.add(line, *start, *size, Binding::kGlobal);
    }
  }
}

}  // namespace branchline::code
