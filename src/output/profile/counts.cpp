#include "output/profile/counts.h"

#include <algorithm>

#include "base/radix_sort.h"

namespace branchline::output::profile {
namespace {

constexpr size_t kSlotsPerEntry = 2;  // a collision costs a mispredicted branch

uint64_t instruction_before(uint64_t end, uint64_t start, const Target& target) {
  for (uint64_t at = start;;) {
    const auto instruction = target.instruction_at(at);
    if (!instruction || at + instruction->length >= end) return at;
    at += instruction->length;
  }
}

}  // namespace

void LegTable::insert(Entry& slot, const Entry& entry) {
  slot = entry;
  reserve(++used_);
}

void LegTable::reserve(size_t entries) {
  if (entries * kSlotsPerEntry <= slots_.size()) return;
  while (entries * kSlotsPerEntry > size_t{1} << (64 - shift_)) --shift_;
  used_ = 0;
  for (const Entry& entry :
       std::exchange(slots_, std::pmr::vector<Entry>(size_t{1} << (64 - shift_), huge_pages()))) {
    if (entry.count != 0) add(entry.leg, entry.count);
  }
}

void LegTable::add(const LegTable& other) {
  // They come in the order of their hashes, and would pile up at the start of a smaller table.
  reserve(other.used_);
  for (const Entry& entry : other.slots_) {
    if (entry.count != 0) add(entry.leg, entry.count);
  }
}

std::vector<Edge> merged(std::vector<Edge> edges) {
  if (edges.empty()) return edges;
  // Few edges share a start, so what is left to sort is short. kOutside would cost more passes.
  const auto inside_end = std::partition(edges.begin(), edges.end(),
                                         [](const Edge& edge) { return edge.from != kOutside; });
  const std::vector<Edge> outside(inside_end, edges.end());
  edges.erase(inside_end, edges.end());
  std::vector<Edge> sums;
  radix_sort(edges, sums, [](const Edge& edge) { return edge.from; });
  edges.insert(edges.end(), outside.begin(), outside.end());
  sums.clear();
  for (auto first = edges.begin(); first != edges.end();) {
    const uint64_t from = first->from;
    const auto end =
        std::find_if(first, edges.end(), [&](auto& edge) { return edge.from != from; });
    std::ranges::sort(first, end, {}, &Edge::to);
    for (sums.push_back(*first++); first != end; ++first) {
      if (sums.back().to == first->to) {
        sums.back().count += first->count;
      } else {
        sums.push_back(*first);
      }
    }
  }
  return sums;
}

std::vector<Edge> branches_of(const LegTable& legs) {
  std::vector<Edge> branches;
  branches.reserve(legs.size());
  for (const auto& [leg, count] : legs.slots()) {
    const bool is_excursion =
        (leg.marks & Leg::kInterruption) != 0 && (leg.from == kOutside || leg.to == kOutside);
    if (count != 0 && !is_excursion) branches.push_back({leg.from, leg.to, count});
  }
  return merged(std::move(branches));
}

std::vector<Edge> ranges_of(const LegTable& legs, const Target& target) {
  std::vector<Edge> ranges;
  ranges.reserve(legs.size());
  for (const auto& [leg, count] : legs.slots()) {
    if (count == 0 || leg.start == kOutside) continue;
    if ((leg.marks & Leg::kCutShort) == 0) {
      ranges.push_back({leg.start, leg.from, count});
    } else if (leg.start != leg.from) {
      ranges.push_back({leg.start, instruction_before(leg.from, leg.start, target), count});
    }
  }
  return merged(std::move(ranges));
}

InstructionCounts::InstructionCounts(const std::vector<Edge>& ranges) {
  std::vector<std::pair<uint64_t, uint64_t>> changes;
  for (const auto [first, last, count] : ranges) {
    changes.emplace_back(first, count);
    changes.emplace_back(last + 1, -count);
  }
  std::sort(changes.begin(), changes.end());
  uint64_t level = 0;
  for (const auto& [offset, change] : changes) {
    if (levels_.empty() || levels_.back().first != offset) levels_.emplace_back(offset, 0);
    levels_.back().second = level += change;
  }
}

uint64_t InstructionCounts::at(uint64_t offset) const {
  const auto after = std::partition_point(levels_.begin(), levels_.end(),
                                          [&](const auto& level) { return level.first <= offset; });
  return after == levels_.begin() ? 0 : after[-1].second;
}

std::vector<std::pair<uint64_t, uint64_t>> InstructionCounts::all(const Target& target) const {
  std::vector<std::pair<uint64_t, uint64_t>> instructions;
  uint64_t next = 0;
  uint64_t previous_count = 0;
  for (size_t i = 0; i + 1 < levels_.size(); ++i) {
    const auto [offset, count] = levels_[i];
    // A count rises where an instruction starts, but falls one byte into one.
    if (count > std::exchange(previous_count, count) || next < offset) next = offset;
    while (count != 0 && next < levels_[i + 1].first) {
      instructions.emplace_back(next, count);
      const auto instruction = target.instruction_at(next);
      next = instruction ? next + instruction->length : levels_[i + 1].first;
    }
  }
  return instructions;
}

uint64_t times_taken(const std::vector<Edge>& branches, uint64_t from) {
  auto branch = std::partition_point(branches.begin(), branches.end(),
                                     [&](const Edge& edge) { return edge.from < from; });
  uint64_t count = 0;
  for (; branch != branches.end() && branch->from == from; ++branch) count += branch->count;
  return count;
}

}  // namespace branchline::output::profile
