#include "output/profile/counts.h"

#include <algorithm>

#include "isa/x86_shapes.h"
#include "output/profile/placement.h"
#include "output/profile/sampled.h"
#include "output/profile/scale.h"
#include "symbols/fetch.h"

namespace branchline::output::profile {
namespace {

uint64_t instruction_before(uint64_t end, uint64_t start, const Target& target) {
  for (uint64_t at = start;;) {
    const auto instruction = target.instruction_at(at);
    if (!instruction || at + instruction->length >= end) return at;
    at += instruction->length;
  }
}

}  // namespace

Counts::Counts(query::counts::CountSet& all, const Target& target, Warnings& warnings) {
  for (auto part = all.binaries.lower_bound({target.build()});
       part != all.binaries.end() && part->first.build == target.build(); ++part) {
    move_into_file(part->second, part->first.anchor, target);
    add(std::move(part->second));
  }
  if (is_sampled()) make_flow_of_samples(*this, target, warnings);
}

void Counts::fit(uint64_t limit, const Target& target, Warnings& warnings) {
  uint64_t sum = 0;
  for (unsigned marks = 0; marks <= kRangeMarks; ++marks) {
    for (const Edge& range : list(marks)) sum += range.count;
  }
  if (sum <= limit) return;
  const Scale scale(InstructionCounts(ranges(target)).largest(), limit, warnings);
  for (unsigned number = 0; number < kLists; ++number) {
    for (Edge& edge : list(number)) scale.apply(edge.count);
  }
}

const Counts::Callees& Counts::callees_outside(uint64_t from) const {
  static const Callees none;
  const auto found = callees.find(from);
  return found != callees.end() ? found->second : none;
}

Edges Counts::ranges(const Target& target) const {
  Edges shortened;
  for (const auto [first, next, count] : sum_of(list(BranchRange::kCutShort), list(kRangeMarks))) {
    if (first != next) shortened.push_back({first, instruction_before(next, first, target), count});
  }
  return sum_of(list(0), sum_of(list(BranchRange::kAfterReturn), shortened));
}

InstructionCounts::InstructionCounts(std::span<const Edge> ranges) {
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
  const bool has_shapes =
      symbols::instruction_set_for(target.image(), isa::InstructionSet::kOfImage) ==
      isa::InstructionSet::kX86Bits64;
  const Bytes shaped = has_shapes ? target.image().bytes() : Bytes();
  isa::X86Shapes shapes;
  uint64_t next = 0;
  uint64_t previous_count = 0;
  for (size_t i = 0; i + 1 < levels_.size(); ++i) {
    const auto [offset, count] = levels_[i];
    // A count rises where an instruction starts, but falls one byte into one.
    if (count > std::exchange(previous_count, count) || next < offset) next = offset;
    while (count != 0 && next < levels_[i + 1].first) {
      instructions.emplace_back(next, count);
      const auto instruction =
          next < shaped.size() ? shapes.decode(shaped.subspan(next)) : target.instruction_at(next);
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
