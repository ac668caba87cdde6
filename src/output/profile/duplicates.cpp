#include "output/profile/duplicates.h"

#include <algorithm>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

namespace branchline::output::profile {
namespace {

using isa::Exit;

constexpr size_t kUnreached = SIZE_MAX;

// The instructions of a function that ran, and the ways that they went.
class Flow {
 public:
  struct Node {
    uint64_t position;
    isa::Instruction instruction;
    const symbols::SourceLine* source;
    std::vector<size_t> next;
    std::vector<size_t> previous;
    bool is_start = true;  // of the function, or of a landing pad
    // In a tree of ways from the starts, its descendants have the numbers from its own up to `end`.
    size_t number = kUnreached;
    size_t end = 0;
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
    number_nodes();
  }

  // The size of `nodes` if it did not run.
  size_t index_of(uint64_t position) const {
    const auto found = std::ranges::lower_bound(nodes, position, {}, &Node::position);
    return found != nodes.end() && found->position == position ? found - nodes.begin()
                                                               : nodes.size();
  }

  // Adds up the counts of those that can be reached without passing another. The tree already shows
  // such a way to most nodes, so the search goes back only as far as one of those.
  uint64_t sum_of_first(const std::map<size_t, uint64_t>& counts) const {
    const Subtrees behind = subtrees_of(counts);
    const auto is_clear = [&](size_t index) {
      const size_t number = nodes[index].number;
      const auto after = behind.upper_bound(number);
      return number != kUnreached &&
             (after == behind.begin() || number >= std::prev(after)->second);
    };
    std::unordered_set<size_t> doubtful;
    std::vector<size_t> waiting;
    std::vector<size_t> reached;
    const auto doubt = [&](size_t index) {
      if (doubtful.insert(index).second) waiting.push_back(index);
    };
    for (const auto& [index, count] : counts) doubt(index);
    while (!waiting.empty()) {
      const Node& node = nodes[waiting.back()];
      waiting.pop_back();
      if (node.is_start || std::ranges::any_of(node.previous, is_clear)) {
        reached.push_back(&node - nodes.data());
      } else {
        std::ranges::for_each(node.previous, doubt);
      }
    }

    uint64_t sum = 0;
    while (!reached.empty()) {
      const size_t index = reached.back();
      reached.pop_back();
      if (doubtful.erase(index) == 0) continue;
      const auto found = counts.find(index);
      if (found != counts.end()) sum += found->second;
      if (found == counts.end()) std::ranges::copy(nodes[index].next, std::back_inserter(reached));
    }
    return sum;
  }

  std::vector<Node> nodes;  // by position

 private:
  using Subtrees = std::map<size_t, size_t>;  // ranges of numbers, none within another

  Subtrees subtrees_of(const std::map<size_t, uint64_t>& roots) const {
    Subtrees all;
    for (const auto& [index, count] : roots) all[nodes[index].number] = nodes[index].end;
    size_t reach = 0;
    std::erase_if(all, [&reach](const auto& one) {
      return one.first < std::exchange(reach, std::max(reach, one.second));
    });
    return all;
  }

  void number_nodes() {
    size_t count = 0;
    std::vector<std::pair<size_t, size_t>> way;  // a node, and how many of its `next` were tried
    const auto enter = [&](size_t index) {
      if (nodes[index].number != kUnreached) return;
      nodes[index].number = count++;
      way.emplace_back(index, 0);
    };
    for (size_t start = 0; start < nodes.size(); ++start) {
      if (nodes[start].is_start) enter(start);
      while (!way.empty()) {
        Node& node = nodes[way.back().first];
        node.end = count;
        if (const size_t tried = way.back().second++; tried < node.next.size()) {
          enter(node.next[tried]);
        } else {
          way.pop_back();
        }
      }
    }
  }

  void link(const Executed& executed, Node& node) {
    const auto add = [&](uint64_t target) {
      const size_t index = index_of(target);
      if (index == nodes.size()) return;
      node.next.push_back(index);
      nodes[index].previous.push_back(&node - nodes.data());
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
