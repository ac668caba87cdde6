#include "output/profile/names.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace branchline::output::profile {

std::string_view original_name(std::string_view symbol) {
  constexpr std::array<std::string_view, 11> kSuffixes = {
      "cold",     "constprop", "eh",          "isra", "llvm",  "localalias",
      "lto_priv", "part",      "specialized", "warm", "__part"};
  symbol = symbol.substr(0, symbol.find('@'));
  for (size_t dot = symbol.find('.', 1); dot != symbol.npos; dot = symbol.find('.', dot + 1)) {
    const std::string_view suffix = symbol.substr(dot + 1, symbol.find('.', dot + 1) - dot - 1);
    if (std::ranges::count(kSuffixes, suffix) != 0) return symbol.substr(0, dot);
  }
  return symbol;
}

std::string_view without_number(std::string_view symbol) {
  const size_t dot = symbol.find_last_not_of("0123456789");
  const bool has_number = dot != symbol.npos && dot + 1 != symbol.size() && symbol[dot] == '.';
  return has_number ? symbol.substr(0, dot) : symbol;
}

bool is_split_part(std::string_view symbol) { return symbol.find(".part.") != symbol.npos; }

std::string_view name_of_function(const Target& target, uint64_t position,
                                  const symbols::SourceFrame& frame) {
  const auto* function = target.functions().at(position).function;
  if (function == nullptr || function->linkage_name.empty()) return frame.name;
  const std::string_view chosen = original_name(function->linkage_name);
  if (frame.name.empty()) return chosen;
  // The parts of a coroutine are compiled as one function.
  if (frame.has_linkage_name && chosen.starts_with(std::string(frame.name) + '.'))
    return frame.name;
  if (without_number(chosen) == frame.name &&
      Compiler::named(target.source_lines().unit_at(position).producer).family ==
          Compiler::Family::kLlvm) {
    return frame.name;
  }

  // GCC gives no mangled name to a function with internal linkage. Of a constructor's aliases, the
  // body belongs to C2.
  std::string_view identifier = frame.name.substr(0, frame.name.find('<'));
  if (identifier.starts_with('~')) identifier.remove_prefix(1);
  std::string_view best;
  for (const auto& alias : target.symbols().aliases(function->start)) {
    const std::string_view name = original_name(alias.linkage_name);
    if (name == frame.name) return name;
    if (name.starts_with("_Z") && name.find(identifier) != name.npos) best = std::max(best, name);
  }
  return best.empty() ? chosen : best;
}

std::string_view symbol_of_inlined(const Target& target, uint64_t position,
                                   const symbols::SourceFrame& frame) {
  if (frame.has_linkage_name) return frame.name;
  const std::optional<uint64_t> body = target.source_lines().body_of(frame, position);
  return body ? name_of_function(target, *body, frame) : "";
}

void Namesakes::add(std::string_view name, std::string_view file) {
  // Units may reach one header by different paths.
  file.remove_prefix(file.rfind('/') + 1);
  if (files_.try_emplace(name, file).first->second != file) shared_.insert(name);
}

void Namesakes::warn(const Compiler& reader, Warnings& warnings) const {
  if (shared_.empty()) return;
  warnings.add(fmt::format(
      "functions of different files share a profile if they have one name ({} such, the first "
      "being {}); {}",
      shared_.size(), printable(*shared_.begin()),
      reader.family == Compiler::Family::kLlvm ? "build with -funique-internal-linkage-names"
                                               : "GCC cannot tell them apart"));
}

std::string on_one_line(std::string_view text) {
  const auto breaks = [](unsigned char byte) {
    return (byte < ' ' && byte != '\t') || byte == 0x7f;
  };
  if (std::ranges::none_of(text, breaks)) return std::string(text);
  std::string line;
  for (const unsigned char byte : text) {
    if (breaks(byte)) {
      append(line, "\\x{:02x}", byte);
    } else {
      line += byte;
    }
  }
  return line;
}

}  // namespace branchline::output::profile
