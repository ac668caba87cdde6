#include "output/profile/findings.h"

#include <algorithm>

#include "base/text.h"
#include "output/profile/names.h"

namespace branchline::output::profile {

Findings::Findings(const query::counts::Branches& branches, const Target& target) {
  for (const symbols::Image* image : branches.images) {
    const history::File& file = image->file();
    if (target.is(*image)) {
      // It may have run under several names.
      if (target_file == nullptr || file.index < target_file->index) target_file = &file;
    } else if (target.is_namesake(*image)) {
      const std::string& id = file.build_id;
      other_build =
          std::max(other_build, file.path + (id.empty() ? "" : " with build ID " + hex_digits(id)));
    }
  }
  for (const symbols::Image* image : branches.unreadable) missing_files.insert(image->problem());
  missing_files.erase("");
}

void name_callees(const query::counts::Branches::Departures& departures, const Target& target,
                  Counts& ran) {
  const symbols::SourceLines& lines = target.source_lines();
  for (const auto& [key, count] : departures) {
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
