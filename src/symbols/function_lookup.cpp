#include "symbols/function_lookup.h"

#include <algorithm>

#include "base/text.h"

namespace branchline::symbols {

using SymbolKind = SymbolTable::Kind;

bool FunctionLookup::names(const Image& image, const FunctionTable::Function& function) const {
  if (typed_ == fmt::format("{}+{:#x}", image.short_name(), function.start)) return true;
  if (function.kind == SymbolKind::kStub || function.kind == SymbolKind::kStubs)
    return typed_ == function.name;
  const Identity identity = Identity::of(image, function);
  if (function.linkage_name.empty()) return pattern_.matches(function.name, identity);
  const auto is_named = [&](const SymbolTable::Entry& alias) {
    if (alias.kind == SymbolKind::kIfunc) return false;
    // The demangler drops this suffix.
    if (alias.linkage_name.ends_with(".resolver") && typed_.find(".resolver") == typed_.npos) {
      return false;
    }
    if (alias.kind == SymbolKind::kGenerated && &alias != &function)
      return false;  // it was replaced
    if (pattern_.matches(alias.linkage_name, identity)) return true;
    // "f.avx2" and "f.default" are versions of f, which other versions call directly.
    const std::string_view stem = alias.linkage_name.substr(0, alias.linkage_name.find('.'));
    if (stem.size() == alias.linkage_name.size() || !pattern_.matches(stem, identity)) {
      return false;
    }
    return std::ranges::any_of(image.symbols().entries(), [&](const SymbolTable::Entry& other) {
      return other.kind == SymbolKind::kIfunc &&
             other.linkage_name.substr(0, other.linkage_name.find('.')) == stem;
    });
  };
  return std::ranges::any_of(image.symbols().aliases(function.start), is_named);
}

const std::vector<FunctionLookup::Ifunc>& FunctionLookup::ifuncs(const Image& image) {
  const auto [known, is_new] = ifuncs_.try_emplace(&image);
  std::vector<Ifunc>& found = known->second;
  if (!is_new) return found;
  for (const SymbolTable::Entry& entry : image.symbols().entries()) {
    if (entry.kind != SymbolKind::kIfunc ||
        (!found.empty() && found.back().resolver->start == entry.start) ||
        !pattern_.matches(entry.linkage_name, Identity::of(image, entry))) {
      continue;
    }
    found.push_back({&entry, image.functions().choices_of(entry)});
  }
  return found;
}

bool FunctionLookup::may_be_chosen(const Image& image, const FunctionTable::Function& function) {
  return std::ranges::any_of(ifuncs(image), [&](const Ifunc& ifunc) {
    return std::ranges::count(ifunc.choices, &function) != 0;
  });
}

}  // namespace branchline::symbols
