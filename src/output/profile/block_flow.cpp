#include "output/profile/block_flow.h"

#include <algorithm>

namespace branchline::output::profile {
namespace {

using symbols::BlockMap;
using IfAdjacent = query::layout::Graph::Edge::IfAdjacent;

// How many blocks start at an offset or before it.
uint32_t blocks_up_to(const BlockMap& map, uint64_t offset) {
  return std::ranges::upper_bound(map.blocks, offset, {}, &BlockMap::Block::start) -
         map.blocks.begin();
}

class FlowCounter {
 public:
  FlowCounter(const BlockMap& map, const Target& target, BlockFlow& flow)
      : map_(map),
        blocks_(map.blocks),
        target_(target),
        flow_(flow),
        falls_(blocks_.size()),
        arrivals_(blocks_.size()),
        departures_(blocks_.size()) {
    flow_.counts.resize(blocks_.size());
  }

  void add_ranges(const Edges& ranges) {
    // Kept as changes from block to block, so that a long range costs no more than a short one.
    std::vector<uint64_t> changes(blocks_.size());
    for (const auto [first, last, count] : ranges) {
      // A return may lead to the padding between two blocks.
      const uint32_t begin = block_at(map_, first).value_or(blocks_up_to(map_, first));
      const std::optional<uint32_t> end = block_at(map_, last);
      if (!end || begin > *end || !are_of_one_function(begin, *end)) continue;
      note(begin, count);
      changes[begin] += count;
      changes[*end] -= count;
    }
    uint64_t level = 0;
    for (size_t block = 0; block < blocks_.size(); ++block)
      falls_[block] += level += changes[block];
  }

  void add_branch(const Edge& branch) {
    const std::optional<uint32_t> source = block_at(map_, branch.from);
    const std::optional<uint32_t> target = block_at(map_, branch.to);
    if (source) note(*source, branch.count);
    if (target) note(*target, branch.count);
    const bool starts_block = target && blocks_[*target].start == branch.to;
    const bool is_within = starts_block && source && are_of_one_function(*source, *target) &&
                           !blocks_[*target].is_entry;
    if (const auto kind = is_within ? kind_of_jump(branch.from) : std::nullopt) {
      add_edge(*source, enter(*target, branch.count, true), branch.count, *kind);
    } else if (starts_block && is_reached_from_outside(first_at(*target))) {
      arrivals_[enter(*target, branch.count, false)] += branch.count;
    } else if (const auto caller = block_at(map_, branch.to - 1);
               caller && blocks_[*caller].end() == branch.to && has_next(*caller)) {
      // No range leads over the end of a block whose last instruction is a call.
      falls_[*caller] += branch.count;
      if (starts_block) enter(*target, branch.count, false);
    }
  }

  void finish() {
    for (uint32_t block = 0; block < blocks_.size(); ++block) {
      if (has_next(block)) {
        add_edge(block, block + 1, falls_[block], IfAdjacent::kFallsThrough);
      }
    }
    for (uint32_t block = 0; block < blocks_.size(); ++block) {
      note(block, std::max(arrivals_[block], departures_[block]));
    }
  }

  // Samples may show a block and not the way on. If it has only one, that was taken.
  void follow_certain_ways() {
    note_entries();
    for (uint32_t start = 0; start < blocks_.size(); ++start) {
      for (uint32_t block = start; flow_.counts[block] != 0 && departures_[block] == 0;) {
        const std::optional<uint32_t> next = only_successor(block);
        if (!next) break;
        add_edge(block, *next, flow_.counts[block], IfAdjacent::kVanishes);
        block = *next;
      }
    }
  }

 private:
  bool are_of_one_function(uint32_t one, uint32_t other) const {
    return blocks_[one].function == blocks_[other].function;
  }
  bool has_next(uint32_t block) const {
    return block + 1 < blocks_.size() && are_of_one_function(block, block + 1);
  }
  bool is_reached_from_outside(uint32_t block) const {
    return blocks_[block].is_entry || blocks_[block].is_landing_pad;
  }

  void note(uint32_t block, uint64_t count) {
    flow_.counts[block] = std::max(flow_.counts[block], count);
  }

  // Of the functions that were seen.
  void note_entries() {
    std::vector<bool> is_seen(map_.entries.size());
    for (uint32_t block = 0; block < blocks_.size(); ++block) {
      if (flow_.counts[block] != 0) is_seen[blocks_[block].function] = true;
    }
    for (uint32_t block = 0; block < blocks_.size(); ++block) {
      if (blocks_[block].is_entry && is_seen[blocks_[block].function]) note(block, 1);
    }
  }

  void add_edge(uint32_t from, uint32_t to, uint64_t count, IfAdjacent kind) {
    if (count == 0) return;
    flow_.edges.push_back({from, to, count, kind});
    note(from, count);
    note(to, count);
    departures_[from] += count;
    arrivals_[to] += count;
  }

  // Empty blocks have the address of the next. A branch there is taken to be for the first of them,
  // since it would cost two more jumps if that were thought cold.
  uint32_t first_at(uint32_t block) const {
    while (block > 0 && has_next(block - 1) && blocks_[block - 1].start == blocks_[block].start &&
           blocks_[block - 1].can_fall_through) {
      --block;
    }
    return block;
  }

  // Counts the way through those empty blocks, and gives the first.
  uint32_t enter(uint32_t block, uint64_t count, bool is_jump) {
    uint32_t first = first_at(block);
    while (is_jump && first < block && is_reached_from_outside(first)) ++first;
    for (uint32_t empty = first; empty < block; ++empty) falls_[empty] += count;
    return first;
  }

  std::optional<IfAdjacent> kind_of_jump(uint64_t offset) const {
    const auto instruction = target_.instruction_at(offset);
    if (!instruction) return std::nullopt;
    switch (instruction->exit) {
      case isa::Exit::kConditional: return IfAdjacent::kFallsThrough;
      case isa::Exit::kJump: return IfAdjacent::kVanishes;
      case isa::Exit::kIndirectJump: return IfAdjacent::kStaysTaken;
      default: return std::nullopt;
    }
  }

  std::optional<uint32_t> only_successor(uint32_t block) const {
    for (uint64_t offset = blocks_[block].start; offset < blocks_[block].end();) {
      const auto instruction = target_.instruction_at(offset);
      if (!instruction) return std::nullopt;
      offset += instruction->length;
      if (instruction->exit == isa::Exit::kJump) {
        const auto next = block_at(map_, offset + instruction->displacement);
        return next && are_of_one_function(block, *next) && !blocks_[*next].is_entry ? next
                                                                                     : std::nullopt;
      }
      const bool calls =
          instruction->exit == isa::Exit::kCall || instruction->exit == isa::Exit::kIndirectCall;
      if (instruction->exit != isa::Exit::kRunOn && !calls) return std::nullopt;
    }
    if (!blocks_[block].can_fall_through || !has_next(block) || blocks_[block + 1].is_landing_pad) {
      return std::nullopt;
    }
    return block + 1;
  }

  const BlockMap& map_;
  const std::vector<BlockMap::Block>& blocks_;
  const Target& target_;
  BlockFlow& flow_;
  std::vector<uint64_t> falls_;  // into the next block
  std::vector<uint64_t> arrivals_;
  std::vector<uint64_t> departures_;
};

}  // namespace

std::optional<uint32_t> block_at(const BlockMap& map, uint64_t offset) {
  const uint32_t count = blocks_up_to(map, offset);
  if (count == 0 || offset >= map.blocks[count - 1].end()) return std::nullopt;
  return count - 1;
}

BlockFlow::BlockFlow(const BlockMap& map, const Counts& ran, const Edges& ranges,
                     const Target& target) {
  FlowCounter counter(map, target, *this);
  counter.add_ranges(ranges);
  for (const Edge& branch : ran.branches()) counter.add_branch(branch);
  counter.finish();
  if (ran.is_sampled()) counter.follow_certain_ways();
}

}  // namespace branchline::output::profile
