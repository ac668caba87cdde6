#include "symbols/dwarf/range_map.h"

#include <algorithm>
#include <numeric>
#include <queue>

namespace branchline::symbols::dwarf {

RangeMap::RangeMap(const std::vector<Range>& ranges) {
  std::vector<size_t> order(ranges.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return ranges[index].start; });

  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> open;
  uint64_t at = 0;
  for (auto next = order.begin(); next != order.end() || !open.empty();) {
    if (open.empty()) at = ranges[*next].start;
    while (next != order.end() && ranges[*next].start <= at) open.push(*next++);
    while (!open.empty() && ranges[open.top()].end <= at) open.pop();
    if (open.empty()) continue;
    const Range& winner = ranges[open.top()];
    const uint64_t end =
        std::min(winner.end, next != order.end() ? ranges[*next].start : UINT64_MAX);
    if (!ranges_.empty() && ranges_.back().end == at && ranges_.back().owner == winner.owner) {
      ranges_.back().end = end;
    } else {
      ranges_.push_back({at, end, winner.owner});
    }
    at = end;
  }
}

std::span<const Range> RangeMap::from(uint64_t address) const {
  return {std::ranges::upper_bound(ranges_, address, {}, &Range::end), ranges_.end()};
}

const Range* RangeMap::find(uint64_t address) const {
  const std::span<const Range> rest = from(address);
  return !rest.empty() && rest[0].start <= address ? rest.data() : nullptr;
}

}  // namespace branchline::symbols::dwarf
