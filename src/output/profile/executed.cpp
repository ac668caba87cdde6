#include "output/profile/executed.h"

#include <algorithm>

#include "base/text.h"

namespace branchline::output::profile {

Executed::Executed(const Counts& ran, const Target& target)
    : ran(ran), target(target), counts(ran.ranges(target)), instructions(counts.all(target)) {
  for (const auto& [offset, count] : instructions) total += count;
}

std::string Executed::share(uint64_t part) const {
  if (part == 0 || part == total) return part == 0 ? "0%" : "100%";
  const double percent = 100.0 * part / total;
  return percent < 0.1 ? "under 0.1%" : fmt::format("{:.1f}%", std::min(percent, 99.9));
}

uint64_t Executed::without_line() const {
  const symbols::SourceLines& lines = target.source_lines();
  uint64_t sum = 0;
  for (const auto& [offset, count] : instructions)
    sum += lines.line_at(offset).line == 0 ? count : 0;
  return sum;
}

}  // namespace branchline::output::profile
