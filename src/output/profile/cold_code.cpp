#include "output/profile/cold_code.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "output/profile/names.h"

namespace branchline::output::profile {
namespace {

using NameSet = std::set<std::string_view>;

void erase_what_ran(std::string_view name, const Samples& samples, NameSet& cold) {
  if (samples.total != 0) cold.erase(name);
  for (const auto& [call, callee] : samples.inlined) erase_what_ran(call.second, callee, cold);
}

// Clang does not believe the list for a name that stands anywhere in the profile.
void erase_cold_copies(Samples& samples, const NameSet& cold) {
  for (auto copy = samples.inlined.begin(); copy != samples.inlined.end();) {
    const auto [line, name] = copy->first;
    if (cold.contains(name)) {
      samples.lines.try_emplace(line);
      copy = samples.inlined.erase(copy);
    } else {
      erase_cold_copies(copy++->second, cold);
    }
  }
}

}  // namespace

void list_cold_code(const Executed& executed, LlvmProfile& profile) {
  if (profile.is_folded) return;
  const Target& target = executed.target;
  std::unordered_set<const symbols::FunctionTable::Function*> ran;
  uint64_t end = 0;
  for (const auto& [offset, count] : executed.instructions) {
    if (offset < end) continue;
    const symbols::FunctionTable::Part part = target.functions().at(offset);
    ran.insert(part.function);
    end = part.end;
  }
  NameSet cold;
  std::vector<std::string_view> warm;  // clang cannot tell a function from its namesakes
  for (const auto& symbol : target.symbols().entries()) {
    if (target.address_of(symbol.start) == 0 || target.is_in_plt(symbol.start)) continue;
    const std::string_view name = original_name(symbol.linkage_name);
    if (ran.contains(target.functions().at(symbol.start).function)) {
      warm.push_back(name);
    } else if (!name.empty()) {
      cold.insert(name);
    }
  }
  for (const std::string_view name : warm) {
    cold.erase(name);
    cold.erase(without_number(name));
  }
  for (const auto& [name, samples] : profile.functions) erase_what_ran(name, samples, cold);
  for (auto& [name, samples] : profile.functions) erase_cold_copies(samples, cold);
  profile.never_ran.assign(cold.begin(), cold.end());
}

}  // namespace branchline::output::profile
