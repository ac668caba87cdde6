#include "output/profile/counts.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "base/radix_sort.h"
#include "output/profile/scale.h"

namespace branchline::output::profile {
namespace {

uint64_t instruction_before(uint64_t end, uint64_t start, const Target& target) {
  for (uint64_t at = start;;) {
    const auto instruction = target.instruction_at(at);
    if (!instruction || at + instruction->length >= end) return at;
    at += instruction->length;
  }
}

bool comes_before(const Edge& one, const Edge& other) {
  return one.from != other.from ? one.from < other.from : one.to < other.to;
}

// Adds up neighbours that are alike.
void fold(Edges& edges) {
  if (edges.empty()) return;
  auto last = edges.begin();
  for (const Edge edge : std::span(edges).subspan(1)) {
    const bool is_alike = ((edge.from ^ last->from) | (edge.to ^ last->to)) == 0;
    const uint64_t before = is_alike ? last->count : 0;
    last += is_alike ? 0 : 1;
    *last = {edge.from, edge.to, before + edge.count};
  }
  edges.erase(last + 1, edges.end());
}

// Few edges share a start, and most of those are in order already.
void sort_each_start(Edges& edges) {
  for (auto at = edges.begin();;) {
    at = std::is_sorted_until(at, edges.end(), comes_before);
    if (at == edges.end()) return;
    const auto differs = [from = at->from](const Edge& edge) { return edge.from != from; };
    const auto first = std::find_if(std::reverse_iterator(at), edges.rend(), differs).base();
    at = std::find_if(at, edges.end(), differs);
    std::ranges::sort(first, at, {}, &Edge::to);
  }
}

void sort_and_fold(Edges& edges, Edges& spare) {
  constexpr int kDigitBits = 9;  // more buckets would not stay in the cache
  // kOutside would cost more passes.
  const auto outside =
      std::ranges::partition(edges, [](const Edge& edge) { return edge.from != kOutside; });
  const std::span inside(edges.begin(), outside.begin());
  spare.resize(std::max(spare.size(), inside.size()));
  const auto sorted = radix_sorted<kDigitBits>(inside, std::span(spare),
                                               [](const Edge& edge) { return edge.from; });
  if (sorted.data() != inside.data()) std::ranges::copy(sorted, inside.begin());
  sort_each_start(edges);
  fold(edges);
}

Edges sum_of(const Edges& one, const Edges& other) {
  Edges sum(huge_pages());
  sum.reserve(one.size() + other.size());
  std::ranges::merge(one, other, std::back_inserter(sum), comes_before);
  fold(sum);
  return sum;
}

void add_to(Edges& sum, Edges& more) {
  if (!more.empty()) sum = sum.empty() ? std::move(more) : sum_of(sum, more);
}

}  // namespace

void Counts::reserve(size_t edges) {
  branches_.reserve(edges);
  ranges_[0].reserve(edges);
  ranges_[BranchRange::kAfterReturn].reserve(edges);
}

void Counts::add(const BranchRangeTable& branch_ranges) {
  for (const auto& [branch_range, count] : branch_ranges.slots()) {
    if (count == 0) continue;
    has_branch_ranges_ = true;
    const bool is_excursion = (branch_range.marks & BranchRange::kInterruption) != 0 &&
                              (branch_range.from == kOutside || branch_range.to == kOutside);
    if (!is_excursion) add_branch({branch_range.from, branch_range.to, count});
    if (branch_range.start != kOutside)
      add_range({branch_range.start, branch_range.from, count}, branch_range.marks & kRangeMarks);
  }
}

void Counts::sort() {
  Edges spare(huge_pages());
  sort_and_fold(branches_, spare);
  for (Edges& ranges : ranges_) sort_and_fold(ranges, spare);
}

void Counts::add(Counts other) {
  has_branch_ranges_ = has_branch_ranges_ || !other.empty();
  add_to(branches_, other.branches_);
  for (size_t marks = 0; marks < ranges_.size(); ++marks)
    add_to(ranges_[marks], other.ranges_[marks]);
}

void Counts::fit(uint64_t limit, const Target& target, Warnings& warnings) {
  uint64_t sum = 0;
  for (const Edges& list : ranges_) {
    for (const Edge& range : list) sum += range.count;
  }
  if (sum <= limit) return;
  const Scale scale(InstructionCounts(ranges(target)).largest(), limit, warnings);
  for (Edge& branch : branches_) scale.apply(branch.count);
  for (Edges& list : ranges_) {
    for (Edge& range : list) scale.apply(range.count);
  }
}

const Counts::Callees& Counts::callees_outside(uint64_t from) const {
  static const Callees none;
  const auto found = callees_outside_.find(from);
  return found != callees_outside_.end() ? found->second : none;
}

Edges Counts::ranges(const Target& target) const {
  Edges shortened;
  for (const auto [first, next, count] :
       sum_of(ranges_[BranchRange::kCutShort], ranges_[kRangeMarks])) {
    if (first != next) shortened.push_back({first, instruction_before(next, first, target), count});
  }
  return sum_of(ranges_[0], sum_of(ranges_[BranchRange::kAfterReturn], shortened));
}

Edges Counts::ranges_begun(bool by_return) const {
  const uint8_t marks = by_return ? BranchRange::kAfterReturn : 0;
  return sum_of(ranges_[marks], ranges_[marks | BranchRange::kCutShort]);
}

InstructionCounts::InstructionCounts(const Edges& ranges) {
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

uint64_t InstructionCounts::largest() const {
  uint64_t most = 0;
  for (const auto& [offset, count] : levels_) most = std::max(most, count);
  return most;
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

uint64_t times_taken(const Edges& branches, uint64_t from) {
  auto branch = std::partition_point(branches.begin(), branches.end(),
                                     [&](const Edge& edge) { return edge.from < from; });
  uint64_t count = 0;
  for (; branch != branches.end() && branch->from == from; ++branch) count += branch->count;
  return count;
}

}  // namespace branchline::output::profile
