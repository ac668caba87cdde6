#include "output/profile/placement.h"

#include "output/profile/counts.h"

namespace branchline::output::profile {

void move_into_file(query::counts::BranchCounts& counts, std::string_view anchor,
                    const Target& target) {
  if (anchor.empty()) return;
  const uint64_t base = target.address_of_anchor(anchor);
  const auto moved = [&](uint64_t offset) {
    return offset != kOutside ? target.offset_of(base + offset) : kOutside;
  };
  for (unsigned number = 0; number < Counts::kLists; ++number) {
    Edges& edges = counts.list(number);
    auto kept = edges.begin();
    for (const Edge edge : edges) {
      const Edge in_file{moved(edge.from), moved(edge.to), edge.count};
      const bool is_in_code =
          number <= Counts::kRangeMarks
              ? in_file.from != kOutside && in_file.to - in_file.from == edge.to - edge.from
              : in_file.from != kOutside || in_file.to != kOutside;
      if (is_in_code) *kept++ = in_file;
    }
    edges.erase(kept, edges.end());
  }
  counts.sort();
}

}  // namespace branchline::output::profile
