#include <optional>
#include <vector>

#include "base/text.h"
#include "base/text_lines.h"
#include "files/kallsyms.h"
#include "symbols/symbol_readers.h"

namespace branchline::symbols {
namespace {

using Binding = SymbolTable::Binding;

// A file's lines, and what is wrong with them.
class Lines : public TextLines {
 public:
  Lines(std::string_view text, std::string_view form) : TextLines(text), form_(form) {}

  void reject() {
    if (rejected_++ == 0) first_rejected_ = number();
  }

  std::string problem() const {
    if (rejected_ == 0) return {};
    return fmt::format("line {} is not \"{}\" in UTF-8, so it is skipped{}", first_rejected_, form_,
                       rejected_ > 1 ? fmt::format(", with {} more", rejected_ - 1) : "");
  }

 private:
  std::string_view form_;
  size_t rejected_ = 0;
  size_t first_rejected_ = 0;
};

bool is_wanted(const files::KallsymsLine& line) {
  const char type = static_cast<char>(line.type | 0x20);  // in lower case
  return (line.is_code() || type == 'd' || type == 'b') && !line.name.starts_with('$') &&
         line.name != "__entry_SYSCALL_64_trampoline";
}

Binding binding_of(char type) {
  if (type == 'W') return Binding::kWeak;
  return type >= 'A' && type <= 'Z' ? Binding::kGlobal : Binding::kLocal;
}

}  // namespace

std::string read_kallsyms(std::string_view text, const history::File& file, SymbolTable& table) {
  const bool is_module = file.kind == history::File::Kind::kModule;
  const std::string_view module = is_module ? file.short_name : std::string_view();
  std::vector<files::KallsymsLine> symbols;
  std::optional<uint64_t> relocation;
  if (file.anchor_symbol.empty()) relocation = 0;
  Lines lines(text, "ADDRESS TYPE NAME");
  for (std::string_view line; !(line = lines.next()).empty();) {
    if (!line.ends_with(module)) continue;
    const auto symbol = files::parse_kallsyms_line(line);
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
  for (const files::KallsymsLine& symbol : symbols) {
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

}  // namespace branchline::symbols
