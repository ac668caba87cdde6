#include "query/code/branches.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "symbols/source_lines.h"

namespace branchline::query::code {
namespace {

Branches::Site site_of(const Instruction& instruction, SourceFiles& sources) {
  const Place& place = *instruction.place;
  const symbols::SourceLine source = place.image->source_lines().line_at(place.position);
  return {place.function->name,
          std::string(place.image->long_name()),
          linked_address(*place.image, place.position),
          name_of(place),
          printable(source.line != 0 ? source.file : ""),
          source.line,
          sources.line(source.file, source.line)};
}

const Instruction& main_exit(const Loop& loop) {
  const std::vector<Way>& ways = loop.exits.empty() ? loop.back_edges : loop.exits;
  return *std::ranges::max(ways, {}, [](const Way& way) {
            return std::pair(way.count, way.from->position());
          }).from;
}

}  // namespace

Branches::Pattern Branches::Conditional::pattern() const {
  constexpr uint64_t kEnough = 32;
  const uint64_t count = taken + not_taken;
  const uint64_t rarer = std::min(taken, not_taken);
  if (rarer == 0) return Pattern::kOneWay;
  if (count < kEnough) return Pattern::kFew;
  if (20 * changes >= 19 * count) return Pattern::kAlternating;
  if (5 * misses <= rarer) return Pattern::kRegular;
  if (10 * rarer <= count) return Pattern::kBiased;
  return 5 * misses >= 4 * rarer ? Pattern::kRandom : Pattern::kMixed;
}

Branches study_branches(Session& session, const Filter& filter, Counts& counts,
                        SourceFiles& sources, size_t most) {
  std::vector<Loop> loops;
  std::vector<const Instruction*> conditionals;
  std::vector<const Instruction*> indirects;
  for (const FunctionCounts& function : counts.functions()) {
    // A stub has one target, but for its first call.
    if (function.function->role == calls::Role::kStub) continue;
    for (Loop& loop : find_loops(function)) loops.push_back(std::move(loop));
    for (const Instruction* one : function.instructions) {
      if (one->is_conditional() && one->taken + one->not_taken != 0) conditionals.push_back(one);
      if (!one->targets.empty()) indirects.push_back(one);
    }
  }
  const Patterns patterns = follow_patterns(session, filter, counts, loops);

  Branches result;
  result.conditionals = heaviest(
      std::move(conditionals), most,
      [&](const Instruction* one) {
        return std::pair(patterns.branches[one->number].misses, one->count);
      },
      [&](const Instruction* one) {
        const Patterns::Branch& found = patterns.branches[one->number];
        return Branches::Conditional{site_of(*one, sources), one->taken, one->not_taken,
                                     found.changes, found.misses};
      });
  std::vector<size_t> numbers(loops.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  result.loops = heaviest(
      std::move(numbers), most, [&](size_t number) { return loops[number].header->count; },
      [&](size_t number) {
        const Instruction& header = *loops[number].header;
        return Branches::Repetition{site_of(main_exit(loops[number]), sources),
                                    linked_address(*header.place->image, header.position()),
                                    header.count, patterns.trips[number]};
      });
  result.indirects = heaviest(
      std::move(indirects), most,
      [&](const Instruction* one) {
        return std::pair(patterns.branches[one->number].target_changes, one->count);
      },
      [&](const Instruction* one) {
        return Branches::Indirect{site_of(*one, sources), !jumps(*one), one->taken,
                                  patterns.branches[one->number].target_changes, targets_of(*one)};
      });
  return result;
}

}  // namespace branchline::query::code
