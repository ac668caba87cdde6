#include "output/profile/executed.h"

#include <algorithm>
#include <mutex>

#include "base/text.h"

namespace branchline::output::profile {
namespace {

std::string share_of(uint64_t part, uint64_t total) {
  if (part == 0 || part == total) return part == 0 ? "0%" : "100%";
  const double percent = 100.0 * part / total;
  return percent < 0.1 ? "under 0.1%" : fmt::format("{:.1f}%", std::min(percent, 99.9));
}

// Cuts a sorted list only where no instruction is in ranges on both sides.
std::vector<std::span<const Edge>> slices_of(const Edges& ranges) {
  constexpr ptrdiff_t kLeastRanges = 1 << 13;
  std::vector<std::span<const Edge>> slices;
  auto first = ranges.begin();
  uint64_t reach = 0;
  for (auto range = first; range != ranges.end(); ++range) {
    if (range - first >= kLeastRanges && range->from > reach + 1) {
      slices.emplace_back(std::exchange(first, range), range);
    }
    reach = std::max(reach, range->to);
  }
  slices.emplace_back(first, ranges.end());
  return slices;
}

}  // namespace

Executed::Executed(const Counts& ran, const Target& target, std::span<const Edge> ranges)
    : ran(ran), target(target), counts(ranges), instructions(counts.all(target)) {
  for (const auto& [offset, count] : instructions) total += count;
}

std::string Executed::share(uint64_t part) const { return share_of(part, total); }

uint64_t Executed::without_line() const {
  const symbols::SourceLines& lines = target.source_lines();
  if (lines.empty()) return total;
  uint64_t sum = 0;
  for (const auto& [offset, count] : instructions)
    sum += lines.line_at(offset).line == 0 ? count : 0;
  return sum;
}

std::string share_without_line(const Counts& ran, const Target& target, TaskPool& pool) {
  target.source_lines();  // finding them is not safe on several threads
  const Edges ranges = ran.ranges(target);
  const std::vector<std::span<const Edge>> slices = slices_of(ranges);
  std::mutex mutex;
  uint64_t total = 0;
  uint64_t without_line = 0;
  pool.for_each(slices.size(), [&](size_t index, unsigned) {
    const Executed executed(ran, target, slices[index]);
    // Lines are looked up under one lock in any case.
    const std::lock_guard lock(mutex);
    total += executed.total;
    without_line += executed.without_line();
  });
  return fmt::format("{} of the {} instructions that {} in {} have no source line",
                     share_of(without_line, total), total,
                     ran.is_sampled() ? "were sampled" : "ran", target.name());
}

}  // namespace branchline::output::profile
