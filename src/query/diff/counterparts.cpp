#include "query/diff/counterparts.h"

#include <algorithm>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "symbols/name_pattern.h"

namespace branchline::query::diff {
namespace {

// What tells a function from others. Each part counts only if those before it do not suffice.
using Key = std::array<std::string, 4>;

Key key_of(const calls::Function& function) {
  const symbols::Identity& identity = function.identity;
  if (identity.image == nullptr) return {function.bare_name};
  const std::string_view binary = identity.image->short_name();
  const std::string_view library = identity.image->file().kernel ? "[kernel]"
                                   : binary.find(".so") != binary.npos
                                       ? binary.substr(0, binary.find(".so"))
                                       : "";
  const std::string_view name =
      identity.linkage_name.empty() ? function.bare_name : identity.linkage_name;
  return {std::string(symbols::without_suffixes(name)).append("\n").append(library),
          std::string(name), identity.unit, std::string(binary)};
}

struct Member {
  Key key;
  size_t side;
  const calls::Function* function;
};
using Group = std::span<const Member>;

void divide(Group members, size_t part, std::vector<Group>& groups) {
  while (!members.empty()) {
    const auto end = std::ranges::find_if(
        members, [&](const Member& one) { return one.key[part] != members[0].key[part]; });
    const Group group(members.begin(), end);
    members = Group(end, members.end());
    const bool is_clear =
        group.size() == 1 || (group.size() == 2 && group[0].side != group[1].side);
    if (is_clear || part + 1 == Key().size()) {
      groups.push_back(group);
    } else {
      divide(group, part + 1, groups);
    }
  }
}

// The one that the later recording has.
const std::string& name_of(Group group) {
  return std::ranges::max(group, {},
                          [](const Member& one) {
                            return std::pair(one.side, std::string_view(one.function->name));
                          })
      .function->name;
}

}  // namespace

Counterparts::Counterparts(const Both<std::set<const calls::Function*>>& functions) {
  std::vector<Member> members;
  for (size_t side = 0; side < functions.size(); ++side) {
    for (const calls::Function* one : functions[side]) members.push_back({key_of(*one), side, one});
  }
  std::ranges::sort(members, {}, &Member::key);
  std::vector<Group> groups;
  divide(members, 0, groups);
  std::multimap<std::string_view, Group> by_name;
  for (const Group group : groups) by_name.emplace(name_of(group), group);
  for (const auto& [name, group] : by_name) {
    for (const Member& member : group) numbers_.emplace(member.function, names_.size());
    names_.emplace_back(name);
  }
}

}  // namespace branchline::query::diff
