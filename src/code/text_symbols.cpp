#include <algorithm>
#include <optional>
#include <vector>

#include "base/text.h"
#include "code/kallsyms.h"
#include "code/symbol_readers.h"

namespace branchline::code {
namespace {

using Binding = SymbolTable::Binding;

// The lines of a file as any editor may have saved it, and what is wrong with them.
class Lines {
 public:
  Lines(std::string_view text, std::string_view form) : rest_(text), form_(form) {
    if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
    // Either file starts with a digit, so one of the first two bytes of UTF-16 is a mark or zero.
    const std::string_view start = rest_.substr(0, 2);
    is_wide_ = start == "\xff\xfe" || start == "\xfe\xff" || start.find('\0') != start.npos;
    if (is_wide_) rest_ = {};
    if (rest_.find('\n') == rest_.npos) end_of_line_ = '\r';
  }

  // Trimmed. Empty only at the end.
  std::string_view next() {
    while (!rest_.empty()) {
      const size_t end = std::min(rest_.find(end_of_line_), rest_.size());
      const std::string_view line = trim(rest_.substr(0, end));
      rest_.remove_prefix(std::min(end + 1, rest_.size()));
      ++number_;
      if (!line.empty()) return line;
    }
    return {};
  }

  void reject() {
    if (rejected_++ == 0) first_rejected_ = number_;
  }

  std::string problem() const {
    if (is_wide_) return "it is in UTF-16, or is not text; save it as UTF-8";
    if (rejected_ == 0) return {};
    return fmt::format("line {} is not \"{}\", so it is skipped{}", first_rejected_, form_,
                       rejected_ > 1 ? fmt::format(", with {} more", rejected_ - 1) : "");
  }

 private:
  std::string_view rest_;
  std::string_view form_;
  char end_of_line_ = '\n';
  bool is_wide_ = false;
  size_t number_ = 0;
  size_t rejected_ = 0;
  size_t first_rejected_ = 0;
};

constexpr std::string_view kKallsymsForm = "ADDRESS TYPE NAME";

// Takes the first word off `line`.
std::string_view take_word(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  const std::string_view word(line.begin(), std::ranges::find_if(line, is_blank));
  line = {std::find_if_not(word.end(), line.end(), is_blank), line.end()};
  return word;
}

bool is_wanted(const KallsymsLine& line) {
  const char type = static_cast<char>(line.type | 0x20);  // in lower case
  return (line.is_code() || type == 'd' || type == 'b') && !line.name.starts_with('$') &&
         line.name != "__entry_SYSCALL_64_trampoline";
}

Binding binding_of(char type) {
  if (type == 'W') return Binding::kWeak;
  return type >= 'A' && type <= 'Z' ? Binding::kGlobal : Binding::kLocal;
}

}  // namespace

std::optional<KallsymsLine> parse_kallsyms_line(std::string_view line) {
  const auto address = parse_unsigned(take_word(line), 16);
  const std::string_view type = take_word(line);
  const std::string_view name = take_word(line);
  if (!address || type.size() != 1 || name.empty()) return std::nullopt;
  return KallsymsLine{*address, type[0], name, line};
}

std::optional<uint64_t> find_in_kallsyms(std::string_view text, std::string_view name) {
  Lines lines(text, kKallsymsForm);
  for (std::string_view line; !(line = lines.next()).empty();) {
    if (!line.ends_with(name)) continue;
    const auto symbol = parse_kallsyms_line(line);
    if (symbol && symbol->name == name) return symbol->address;
  }
  return std::nullopt;
}

std::string read_kallsyms(std::string_view text, const history::File& file, SymbolTable& table) {
  const bool is_module = file.kind == history::File::Kind::kModule;
  const std::string_view module = is_module ? file.short_name : std::string_view();
  std::vector<KallsymsLine> symbols;
  std::optional<uint64_t> relocation;
  if (file.anchor_symbol.empty()) relocation = 0;
  Lines lines(text, kKallsymsForm);
  for (std::string_view line; !(line = lines.next()).empty();) {
    if (!line.ends_with(module)) continue;
    const auto symbol = parse_kallsyms_line(line);
    // nm lists an undefined symbol without an address.
    if (!symbol && !line.starts_with("U ") && !line.starts_with("w ")) lines.reject();
    if (!symbol || (symbol->module != module && file.core == nullptr)) continue;
    if (!relocation && symbol->name == file.anchor_symbol) {
      relocation = file.anchor_address - symbol->address;
    }
    // A kernel that hides its addresses lists them all as 0.
    if (symbol->address != 0 && is_wanted(*symbol)) symbols.push_back(*symbol);
  }
  std::string problem = lines.problem();
  if (!relocation) {
    return !problem.empty() ? problem
                            : fmt::format("it lacks {}, by which the recording places the kernel",
                                          file.anchor_symbol);
  }
  if (symbols.empty() && !is_module && problem.empty()) {
    return "it has no addresses; only root may read them";
  }
  for (const KallsymsLine& symbol : symbols) {
    table.add({symbol.name, symbol.address + *relocation, 0, binding_of(symbol.type)});
  }
  return problem;
}

std::string read_perf_map(std::string_view text, SymbolTable& table) {
  constexpr size_t kShortestName = 3;  // perf drops shorter ones
  Lines lines(text, "START SIZE NAME");
  for (std::string_view line; !(line = lines.next()).empty();) {
    const auto start = parse_unsigned(take_word(line), 16);
    const auto size = parse_unsigned(take_word(line), 16);
    if (!start || !size) {
      lines.reject();
    } else if (line.size() >= kShortestName) {
      table.add(
          {line, *start, *size, Binding::kGlobal, SymbolTable::Kind::kGenerated, 0, *start + 1});
    }
  }
  return lines.problem();
}

}  // namespace branchline::code
