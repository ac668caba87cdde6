#include "query/diff/diff.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "symbols/source_lines.h"

namespace branchline::query::diff {
namespace {

using calls::CallTree;

// By how much a change ranks.
struct Weigh {
  Measure measure;

  auto operator()(const Both<Figures>& figures) const {
    const auto change = [&](Measure one) {
      return std::max(figures[0].*one, figures[1].*one) -
             std::min(figures[0].*one, figures[1].*one);
    };
    return std::tuple(change(measure), change(&Figures::instructions), change(&Figures::time),
                      change(&Figures::calls));
  }
};

// The call trees of both recordings as one. A node's number is higher than its parent's.
class JointTree {
 public:
  struct Node {
    uint32_t parent = 0;
    uint32_t function = 0;
    Both<Figures> own;
    Both<Figures> with_callees;
  };

  JointTree(const Both<Side*>& sides, const Counterparts& counterparts, bool has_times) {
    for (size_t side = 0; side < sides.size(); ++side) {
      const CallTotals& calls = *sides[side]->stacks;
      std::vector<uint32_t> joint(calls.tree().size());
      for (CallTree::Node node = 1; node < joint.size(); ++node) {
        const uint32_t parent = joint[calls.tree().parent(node)];
        const uint32_t function = counterparts.number_of(calls.tree().function(node));
        joint[node] = children_.try_emplace({parent, function}, nodes.size()).first->second;
        if (joint[node] == nodes.size()) nodes.push_back({parent, function});
        Figures own = calls.own(node);
        if (!has_times) own.time = 0;
        nodes[joint[node]].own[side] += own;
      }
    }
    for (size_t node = nodes.size(); node-- != 1;) {
      for (size_t side = 0; side < sides.size(); ++side) {
        nodes[node].with_callees[side] += nodes[node].own[side];
        nodes[nodes[node].parent].with_callees[side] += nodes[node].with_callees[side];
      }
    }
  }

  // All but the root: parents first, and siblings by name.
  void visit(auto enter, auto leave) const {
    std::vector path = {std::pair(0U, children_.begin())};
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next == children_.end() || next->first.first != node) {
        if (node != 0) leave(node);
        path.pop_back();
        continue;
      }
      const uint32_t child = next++->second;
      enter(child);
      path.emplace_back(child, children_.lower_bound({child, 0}));
    }
  }

  std::vector<Node> nodes{1};

 private:
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> children_;  // by parent and function
};

void compare_calls(const JointTree& tree, const Counterparts& counterparts, Weigh weigh,
                   size_t most, Diff& diff) {
  std::vector<Diff::FunctionChange> functions(counterparts.size());
  std::vector<uint32_t> open_calls(counterparts.size());  // so that recursion counts once
  std::vector<uint32_t> paths;
  tree.visit(
      [&](uint32_t number) {
        const JointTree::Node& node = tree.nodes[number];
        Diff::FunctionChange& function = functions[node.function];
        const bool is_outermost = open_calls[node.function]++ == 0;
        for (size_t side = 0; side < node.own.size(); ++side) {
          function.own[side] += node.own[side];
          if (is_outermost) function.with_callees[side] += node.with_callees[side];
        }
        if (node.own[0] != node.own[1]) paths.push_back(number);
      },
      [&](uint32_t number) { --open_calls[tree.nodes[number].function]; });

  for (size_t i = 0; i < functions.size(); ++i) functions[i].name = counterparts.name(i);
  std::erase_if(functions, [](const auto& one) { return one.own[0] == one.own[1]; });
  diff.totals = tree.nodes[0].with_callees;
  diff.functions = code::heaviest(std::move(functions), most,
                                  [&](const Diff::FunctionChange& one) { return weigh(one.own); });
  diff.paths = code::heaviest(
      std::move(paths), most, [&](uint32_t node) { return weigh(tree.nodes[node].own); },
      [&](uint32_t node) {
        Diff::PathChange path{.own = tree.nodes[node].own};
        for (; node != 0; node = tree.nodes[node].parent) {
          path.frames.push_back(counterparts.name(tree.nodes[node].function));
        }
        std::ranges::reverse(path.frames);
        return path;
      });
}

// Binaries without build IDs are compared in full, so each answer is kept.
class Builds {
 public:
  bool differ(const symbols::Image& one, const symbols::Image& other) {
    const std::string& id = one.file().build_id;
    if (!id.empty() && !other.file().build_id.empty()) return id != other.file().build_id;
    const auto [known, is_new] = known_.try_emplace({&one, &other});
    if (is_new) known->second = as_text(one.bytes()) != as_text(other.bytes());
    return known->second;
  }

 private:
  std::map<Both<const symbols::Image*>, bool> known_;
};

bool ran_alike(const code::FunctionCounts& one, const code::FunctionCounts& other, bool by_time) {
  const auto facts = [by_time](const code::Instruction* instruction) {
    return std::tuple(instruction->position(), instruction->count, by_time ? instruction->time : 0);
  };
  return std::ranges::equal(one.instructions, other.instructions, {}, facts, facts);
}

std::vector<LineChange> changed_lines(const Both<Side*>& sides, const Counterparts& counterparts,
                                      bool has_times) {
  // Functions that nothing tells apart are paired by their rank.
  std::vector<Both<std::vector<const code::FunctionCounts*>>> functions(counterparts.size());
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const code::FunctionCounts& one : sides[side]->counts.functions()) {
      if (one.function->symbol == nullptr) continue;
      functions[counterparts.number_of(*one.function)][side].push_back(&one);
    }
  }
  std::vector<LineChange> changes;
  Builds builds;
  for (const auto& ran : functions) {
    for (size_t i = 0; i < std::max(ran[0].size(), ran[1].size()); ++i) {
      const bool is_in_both = i < ran[0].size() && i < ran[1].size();
      const bool is_rebuilt = is_in_both && builds.differ(*ran[0][i]->image, *ran[1][i]->image);
      if (is_in_both && !is_rebuilt && ran_alike(*ran[0][i], *ran[1][i], has_times)) continue;
      Both<FunctionVersion> versions;
      for (size_t side = 0; side < sides.size(); ++side) {
        if (i >= ran[side].size() || ran[side][i]->image->source_lines().empty()) continue;
        versions[side] = {ran[side][i], code::annotate(*ran[side][i], sides[side]->counts.unit(),
                                                       sides[side]->sources)};
        if (has_times) continue;
        for (code::Annotation::Line& line : versions[side].annotation.lines) line.time = 0;
      }
      // Lines that only one build has debug information for have not changed.
      const auto lacks_lines = [&](size_t side) {
        return i < ran[side].size() && versions[side].annotation.lines.empty();
      };
      if (!lacks_lines(0) && !lacks_lines(1)) compare_lines(versions, is_rebuilt, changes);
    }
  }
  return changes;
}

}  // namespace

Side::Side(Session& session, code::SourcePrefix prefix)
    : walk(session, {}),
      statistics(walk.run([this]() -> calls::Observer& { return stacks.emplace(); })),
      counts(session, session.options().filter, walk.functions(),
             [](const calls::Function& /*function*/) { return true; }),
      sources(session, std::move(prefix)) {}

Diff compare(Side& before, Side& after, Measure measure, size_t most) {
  const Both<Side*> sides = {&before, &after};
  Both<std::set<const calls::Function*>> functions;
  for (size_t side = 0; side < sides.size(); ++side) {
    add_functions(sides[side]->stacks->tree(), functions[side]);
    for (const auto& one : sides[side]->counts.functions()) functions[side].insert(one.function);
  }
  const Counterparts counterparts(functions);
  const Weigh weigh{measure};

  Diff diff;
  diff.has_times = std::ranges::all_of(
      sides, [](const Side* side) { return side->walk.clock() != calls::Clock::kNone; });
  diff.lines_have_times = std::ranges::all_of(
      sides, [](const Side* side) { return side->counts.unit() == code::TimeUnit::kNanoseconds; });
  compare_calls(JointTree(sides, counterparts, diff.has_times), counterparts, weigh, most, diff);

  std::vector<LineChange> lines = changed_lines(sides, counterparts, diff.lines_have_times);
  std::vector<LineChange> edits;
  for (const LineChange& line : lines) {
    if (line.edit != LineChange::Edit::kNone) edits.push_back(line);
  }
  std::erase_if(lines, [](const LineChange& line) { return line.figures[0] == line.figures[1]; });
  diff.lines = code::heaviest(std::move(lines), most,
                              [&](const LineChange& line) { return weigh(line.figures); });
  diff.edits = code::heaviest(std::move(edits), most, [&](const LineChange& line) {
    return std::pair(line.edit, weigh(line.figures));
  });
  return diff;
}

}  // namespace branchline::query::diff
