#include "query/counts/tally.h"

#include <algorithm>

namespace branchline::query::counts {

void Tally::add(BranchCounts::List list, const Edge& branch) {
  constexpr size_t kManyEdges = 1 << 13;
  const auto [from, to, count] = branch;
  const bool stays = in_one_target(from, to);
  if (from != kOutside) {
    BranchCounts& counts = target(from).counts;
    counts.list(list).push_back({offset_at(from), stays ? offset_at(to) : kOutside, count});
    if (counts.list(list).size() == kManyEdges) counts.reserve(expected_);
  }
  if (!stays && to != kOutside)
    target(to).counts.list(list).push_back({kOutside, offset_at(to), count});
}

void Tally::add(const BranchRange& branch_range, uint64_t count) {
  const uint64_t from = branch_range.from;
  const uint64_t to = branch_range.to;
  const uint8_t marks = branch_range.marks;
  const bool stays = in_one_target(from, to);
  if (from != kOutside) {
    const bool has_range = in_one_target(branch_range.start, from);
    target(from).counts.add({has_range ? offset_at(branch_range.start) : kOutside, offset_at(from),
                             stays ? offset_at(to) : kOutside, marks},
                            count);
  }
  if (!stays && to != kOutside)
    target(to).counts.add({kOutside, kOutside, offset_at(to), marks}, count);
}

// A worker that has counted nothing gets no task, which would start a thread.
Branches add_up(std::span<Tally* const> tallies, TaskPool& pool) {
  Branches all;
  std::vector<std::vector<BranchCounts*>> parts;  // by target
  std::vector<BranchCounts*> unsorted;
  for (Tally* tally : tallies) {
    Branches& found = tally->found;
    all.has_branches = all.has_branches || found.has_branches;
    tally->places.add_images_to(all.images);
    all.images.merge(found.images);
    all.unreadable.merge(found.unreadable);
    all.targets.resize(std::max(all.targets.size(), found.targets.size()));
    parts.resize(all.targets.size());
    for (size_t target = 0; target < found.targets.size(); ++target) {
      auto& [counts, departures] = found.targets[target];
      for (const auto& [key, count] : departures) all.targets[target].departures[key] += count;
      if (counts.empty()) continue;
      parts[target].push_back(&counts);
      unsorted.push_back(&counts);
    }
  }

  pool.for_each(unsorted.size(), [&](size_t index, unsigned) { unsorted[index]->sort(); });
  for (size_t apart = 1; apart < tallies.size(); apart *= 2) {
    std::vector<std::pair<BranchCounts*, BranchCounts*>> pairs;
    for (const std::vector<BranchCounts*>& some : parts) {
      for (size_t first = 0; first + apart < some.size(); first += 2 * apart)
        pairs.emplace_back(some[first], some[first + apart]);
    }
    pool.for_each(pairs.size(), [&](size_t index, unsigned) {
      pairs[index].first->add(std::move(*pairs[index].second));
    });
  }
  for (size_t target = 0; target < parts.size(); ++target) {
    if (!parts[target].empty()) all.targets[target].counts = std::move(*parts[target][0]);
  }
  return all;
}

}  // namespace branchline::query::counts
