#include "output/profile/cluster_names.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

namespace branchline::output::profile {
namespace {

// The file has no way to quote.
bool is_one_word(std::string_view text) {
  return !text.empty() &&
         std::ranges::none_of(text, [](unsigned char byte) { return byte <= ' ' || byte == 0x7f; });
}

std::string_view without_version(const symbols::SymbolTable::Entry& symbol) {
  return symbol.linkage_name.substr(0, symbol.linkage_name.find('@'));
}

bool is_code_symbol(const Target& target, const symbols::SymbolTable::Entry& symbol) {
  return symbol.kind == symbols::SymbolTable::Kind::kPlain && !symbol.is_label &&
         target.address_of(symbol.start) != 0;
}

// Clang compares it without a leading "./".
std::string_view unit_name_at(const Target& target, uint64_t offset) {
  std::string_view name = target.source_lines().unit_at(offset).name;
  while (name.starts_with("./")) name.remove_prefix(2);
  return name;
}

// The functions that have one name.
class SameName {
 public:
  void add(uint64_t start) { starts_.insert(start); }
  bool is_shared() const { return starts_.size() > 1; }

  size_t count_in(std::string_view unit, const Target& target) {
    if (units_.empty()) {
      for (const uint64_t start : starts_) ++units_[unit_name_at(target, start)];
    }
    return units_[unit];
  }

 private:
  std::set<uint64_t> starts_;
  std::map<std::string_view, size_t> units_;
};

}  // namespace

std::vector<ClusterName> cluster_names(const Target& target, std::span<const uint64_t> entries,
                                       bool may_name_units) {
  std::vector<ClusterName> names(entries.size());
  std::unordered_map<std::string_view, SameName> users;
  for (size_t index = 0; index < entries.size(); ++index) {
    std::set<std::string_view> aliases;
    for (const auto& symbol : target.symbols().aliases(entries[index])) {
      const std::string_view name = without_version(symbol);
      if (is_code_symbol(target, symbol) && is_one_word(name)) aliases.insert(name);
    }
    for (const std::string_view alias : aliases) users.try_emplace(alias);
    names[index].aliases.assign(aliases.begin(), aliases.end());
  }
  for (const auto& symbol : target.symbols().entries()) {
    const auto found = users.find(without_version(symbol));
    if (found != users.end() && is_code_symbol(target, symbol)) found->second.add(symbol.start);
  }

  // Clang stops at a second entry for one function, and gives an entry to all that it fits.
  for (size_t index = 0; index < entries.size(); ++index) {
    auto& [aliases, unit] = names[index];
    const auto is_shared = [&](std::string_view alias) { return users[alias].is_shared(); };
    if (std::ranges::none_of(aliases, is_shared)) continue;
    if (may_name_units) unit = unit_name_at(target, entries[index]);
    if (!is_one_word(unit)) unit = {};
    std::erase_if(aliases, [&, &unit = unit](std::string_view alias) {
      return is_shared(alias) && (unit.empty() || users[alias].count_in(unit, target) > 1);
    });
  }
  return names;
}

}  // namespace branchline::output::profile
