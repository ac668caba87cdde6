#include "output/profile/duplicates.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace branchline::output::profile {
namespace {

using isa::Exit;

// The instructions of a function that ran, and the ways that they went.
class Flow {
 public:
  struct Node {
    uint64_t position;
    isa::Instruction instruction;
    const symbols::SourceLine* source;
    std::vector<size_t> next;
    bool is_start = true;  // of the function, or of a landing pad
  };

  Flow(const Executed& executed, std::span<const symbols::LineRow> rows) {
    for (const symbols::LineRow& row : rows) {
      auto ran = std::ranges::lower_bound(executed.instructions, std::pair(row.start, uint64_t{0}));
      for (; ran != executed.instructions.end() && ran->first - row.start < row.size; ++ran) {
        if (const auto instruction = executed.target.instruction_at(ran->first)) {
          nodes.push_back({ran->first, *instruction, &row.source});
        }
      }
    }
    for (Node& node : nodes) link(executed, node);
    for (Node& node : nodes) {
      const auto* function = executed.target.functions().at(node.position).function;
      if (function != nullptr && function->start == node.position) node.is_start = true;
    }
  }

  // The size of `nodes` if it did not run.
  size_t index_of(uint64_t position) const {
    const auto found = std::ranges::lower_bound(nodes, position, {}, &Node::position);
    return found != nodes.end() && found->position == position ? found - nodes.begin()
                                                               : nodes.size();
  }

  // Adds up the counts of those that can be reached without passing another.
  uint64_t sum_of_first(const std::map<size_t, uint64_t>& counts) const {
    std::vector<bool> is_reached(nodes.size());
    std::vector<size_t> waiting;
    const auto reach = [&](size_t index) {
      if (!is_reached[index]) waiting.push_back(index);
      is_reached[index] = true;
    };
    for (size_t index = 0; index < nodes.size(); ++index) {
      if (nodes[index].is_start) reach(index);
    }
    uint64_t sum = 0;
    while (!waiting.empty()) {
      const size_t index = waiting.back();
      waiting.pop_back();
      const auto found = counts.find(index);
      if (found != counts.end()) sum += found->second;
      if (found == counts.end()) std::ranges::for_each(nodes[index].next, reach);
    }
    return sum;
  }

  std::vector<Node> nodes;  // by position

 private:
  void link(const Executed& executed, Node& node) {
    const auto add = [&](uint64_t target) {
      const size_t index = index_of(target);
      if (index == nodes.size()) return;
      node.next.push_back(index);
      nodes[index].is_start = false;
    };
    const Exit exit = node.instruction.exit;
    if (exit == Exit::kReturn) return;
    const bool jumps = exit == Exit::kJump || exit == Exit::kIndirectJump;
    if (!jumps) add(node.position + node.instruction.length);
    if (!jumps && exit != Exit::kConditional) return;
    for (const Edge& branch :
         std::ranges::equal_range(executed.ran.branches(), node.position, {}, &Edge::from)) {
      add(branch.to);
    }
  }
};

}  // namespace

std::map<FileAndLine, uint64_t> count_duplicated(const Executed& executed,
                                                 std::span<const symbols::LineRow> rows,
                                                 std::span<const FunctionCounts::Mark> marks) {
  const Flow flow(executed, rows);
  // By line, column and whether they are marks: the count at each node.
  std::map<std::tuple<FileAndLine, uint32_t, bool>, std::map<size_t, uint64_t>> places;
  const auto add = [&](const symbols::SourceLine& source, bool is_mark, size_t node,
                       uint64_t count) {
    if (source.line == 0 || node == flow.nodes.size()) return;
    uint64_t& known = places[{{source.file, source.line}, source.column, is_mark}][node];
    known = std::max(known, count);
  };
  for (const auto& mark : marks) add(mark.source, true, flow.index_of(mark.position), mark.count);
  for (size_t index = 0; index < flow.nodes.size(); ++index) {
    const Flow::Node& node = flow.nodes[index];
    const Exit exit = node.instruction.exit;
    const bool is_tail_call = exit == Exit::kJump && node.next.empty();
    if (is_tail_call || exit == Exit::kCall || exit == Exit::kIndirectCall ||
        exit == Exit::kConditional) {
      add(*node.source, false, index, executed.counts.at(node.position));
    }
  }
  std::map<FileAndLine, uint64_t> lines;
  for (const auto& [place, counts] : places) {
    if (counts.size() < 2) continue;
    uint64_t& count = lines[std::get<FileAndLine>(place)];
    count = std::max(count, flow.sum_of_first(counts));
  }
  return lines;
}

}  // namespace branchline::output::profile
