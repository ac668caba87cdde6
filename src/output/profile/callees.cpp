#include "output/profile/callees.h"

#include "output/profile/names.h"
#include "query/counts/sample_counter.h"

namespace branchline::output::profile {
namespace {

bool is_indirect_in(const symbols::Image& image, uint64_t offset) {
  const isa::Exit exit = query::counts::exit_at(image, offset);
  return exit == isa::Exit::kIndirectCall || exit == isa::Exit::kIndirectJump;
}

}  // namespace

void name_callees(const query::counts::Branches::Departures& departures,
                  const symbols::Image& recorded, const Target* target,
                  query::counts::BinaryCounts& ran) {
  if (recorded.file().kernel) return;
  for (const auto& [key, count] : departures) {
    const auto& [from, image, to] = key;
    if (image->file().kernel || !is_indirect_in(recorded, from)) continue;
    // This spares reading libc's symbols for the start-up code and the PLT.
    if (target != nullptr && !target->source_lines().empty() &&
        target->source_lines().line_at(from).file.empty()) {
      continue;
    }
    const auto* symbol = image->symbols().find(to);
    if (symbol == nullptr || symbol->start != to) continue;
    const std::string_view name = original_name(symbol->linkage_name);
    // A JIT's names may hold anything.
    if (!name.empty() && name.find_first_of(" :") == name.npos)
      ran.callees[from][std::string(name)] += count;
  }
}

}  // namespace branchline::output::profile
