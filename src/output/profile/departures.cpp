#include "output/profile/departures.h"

#include "output/profile/names.h"

namespace branchline::output::profile {

void Departures::add(const Departures& other) {
  for (const auto& [key, count] : other.counts_) counts_[key] += count;
}

void Departures::name_callees(const Target& target, Counts& ran) const {
  const symbols::SourceLines& lines = target.source_lines();
  for (const auto& [key, count] : counts_) {
    const auto& [from, image, to] = key;
    // This spares reading libc's symbols for the start-up code and the PLT.
    if (!target.branches_indirectly(from) || (!lines.empty() && lines.line_at(from).file.empty())) {
      continue;
    }
    const auto* symbol = image->file().kernel ? nullptr : image->symbols().find(to);
    if (symbol == nullptr || symbol->start != to) continue;
    const std::string_view name = original_name(symbol->linkage_name);
    // A JIT's names may hold anything.
    if (!name.empty() && name.find_first_of(" :") == name.npos)
      ran.add_callee_outside(from, name, count);
  }
}

}  // namespace branchline::output::profile
