#include "symbols/namesakes.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "base/text.h"
#include "symbols/demangle.h"

namespace branchline::symbols {
namespace {

using Group = std::vector<Namesake*>;

// Of namesakes in several binaries, the one that users mean keeps the bare name.
enum class Standing : uint8_t { kProgram, kLibrary, kSystem, kKernel };

Standing standing_of(const Namesake* function) {
  const history::File& file = function->identity.image->file();
  if (file.kernel) return Standing::kKernel;
  if (file.kind != history::File::Kind::kProgram) return Standing::kSystem;
  if (file.short_name.find(".so") == std::string::npos) return Standing::kProgram;
  return file.short_name.starts_with("ld-") ? Standing::kSystem : Standing::kLibrary;
}

// Splits each group by `key`, and has `rename` show the key in those that it does split.
// Returns the groups that are still alike.
template <typename Key, typename Rename>
std::vector<Group> refine(const std::vector<Group>& groups, Key key, Rename rename) {
  std::vector<Group> alike;
  for (const Group& group : groups) {
    std::map<std::string, Group> parts;
    for (Namesake* function : group) parts[key(*function)].push_back(function);
    if (parts.size() > 1) rename(parts);
    for (auto& [value, part] : parts) {
      if (part.size() > 1) alike.push_back(std::move(part));
    }
  }
  return alike;
}

void append_qualifiers(const std::map<std::string, Group>& parts, const Group* spared = nullptr) {
  for (const auto& [qualifier, part] : parts) {
    if (qualifier.empty() || &part == spared) continue;
    for (Namesake* function : part) function->name += '@' + qualifier;
  }
}

void append_binaries(const std::map<std::string, Group>& parts) {
  std::multimap<Standing, const Group*> ranked;
  for (const auto& [binary, part] : parts) ranked.emplace(standing_of(part[0]), &part);
  const auto& [best, part] = *ranked.begin();
  append_qualifiers(parts, ranked.count(best) == 1 ? part : nullptr);
}

// Only if the name is shown demangled.
std::string signature_of(const Namesake& function) {
  const std::string_view mangled = function.identity.linkage_name;
  if (mangled.empty() || function.name != printable(demangle(mangled))) return function.name;
  return printable(demangle_in_full(mangled));
}

}  // namespace

Identity Identity::of(const Image& image, const SymbolTable::Entry& function) {
  const std::string_view unit = image.symbols().unit_of(function);
  return {&image, function.linkage_name, printable(unit.substr(unit.rfind('/') + 1)),
          fmt::format("{:#x}", function.start)};
}

std::array<std::string, 6> Identity::qualifiers() const {
  constexpr size_t kIdBytes = 4;
  return {std::string(image->short_name()),
          std::string(image->long_name()),
          hex_digits(std::string_view(image->file().build_id).substr(0, kIdBytes)),
          fmt::format("#{}", image->file().index),
          unit,
          place};
}

void tell_apart(std::span<Namesake> functions, bool binaries_are_shown) {
  std::unordered_map<std::string_view, Group> by_name;
  for (Namesake& function : functions) by_name[function.name].push_back(&function);
  std::vector<Group> groups;
  for (auto& [name, group] : by_name) {
    if (group.size() > 1) groups.push_back(std::move(group));
  }
  by_name.clear();

  const auto qualifier = [](size_t index) {
    return [index](const Namesake& function) { return function.identity.qualifiers()[index]; };
  };
  if (binaries_are_shown) groups = refine(groups, qualifier(0), [](const auto&) {});
  groups = refine(groups, signature_of, [](const std::map<std::string, Group>& parts) {
    for (const auto& [signature, part] : parts) {
      for (Namesake* function : part) function->name = signature;
    }
  });
  groups = refine(groups, qualifier(0), append_binaries);
  for (size_t index = 1; index < std::tuple_size_v<decltype(Identity().qualifiers())>; ++index) {
    groups = refine(groups, qualifier(index), [](const auto& parts) { append_qualifiers(parts); });
  }
}

}  // namespace branchline::symbols
