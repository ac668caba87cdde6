#include "query/code/loops.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace branchline::query::code {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

// The flow graph of a function's instructions, numbered as in FunctionCounts.
class Graph {
 public:
  explicit Graph(const FunctionCounts& function)
      : function_(function), nodes_(function.instructions.size()) {
    for (uint32_t node = 0; node < nodes_.size(); ++node) add_edges(node);
    // Code that the entry does not lead to ran where trace began. It gets trees of its own.
    if (const symbols::Symbol* symbol = function.function->symbol) search(node_at(symbol->start));
    for (uint32_t node = 0; node < nodes_.size(); ++node) {
      if (nodes_[node].in.empty()) search(node);
    }
    for (uint32_t node = 0; node < nodes_.size(); ++node) search(node);
  }

  std::optional<Loop> loop_at(uint32_t header) {
    Loop loop{function_.instructions[header]};
    std::vector<uint32_t> body = {header};
    const auto add = [&](uint32_t node) {
      if (std::exchange(nodes_[node].loop, header) != header) body.push_back(node);
    };
    nodes_[header].loop = header;
    for (const Edge& edge : nodes_[header].in) {
      const bool leads_back = descends(edge.node, header);
      (leads_back ? loop.back_edges : loop.entries).push_back(edge.way);
      if (leads_back) add(edge.node);
    }
    if (loop.back_edges.empty()) return std::nullopt;
    for (size_t i = 1; i < body.size(); ++i) {
      for (const Edge& edge : nodes_[body[i]].in) {
        if (nodes_[edge.node].root != nodes_[header].root) continue;
        if (!descends(edge.node, header)) return std::nullopt;  // a second way in
        add(edge.node);
      }
    }
    for (const uint32_t node : body) {
      Loop::Call call{function_.instructions[node]};
      for (const Edge& edge : nodes_[node].out) {
        if (edge.node == kNone || nodes_[edge.node].loop != header) {
          loop.exits.push_back(edge.way);
          if (edge.way.kind == Way::Kind::kOn && edge.node != kNone)
            call.exit = function_.instructions[edge.node];
        } else {
          (edge.way.kind == Way::Kind::kThrow ? call.landing_pad : call.next) =
              function_.instructions[edge.node];
        }
      }
      if (is_call(*call.from)) loop.calls.push_back(call);
    }
    return loop;
  }

 private:
  struct Edge {
    uint32_t node;  // at the other end; kNone if that is in another function
    Way way;
  };
  struct Node {
    std::vector<Edge> in;
    std::vector<Edge> out;
    uint32_t root = kNone;
    // In the order of the search, its own number and that after its last descendant.
    uint32_t first = 0;
    uint32_t end = 0;
    uint32_t loop = kNone;  // the header whose body it was last found in
  };

  uint32_t node_at(std::optional<uint64_t> position) const {
    const auto& all = function_.instructions;
    if (!position) return kNone;
    const auto found = std::ranges::lower_bound(all, *position, {}, &Instruction::position);
    return found != all.end() && (*found)->position() == *position ? found - all.begin() : kNone;
  }

  void add_edges(uint32_t node) {
    const Instruction& from = *function_.instructions[node];
    const auto add = [&](uint32_t to, const Way& way) {
      nodes_[node].out.push_back({to, way});
      if (to != kNone) nodes_[to].in.push_back({node, way});
    };
    const uint64_t end = from.position() + from.bytes.size();
    // A call that never returned is no way out.
    if (is_call(from) ? node_at(end) != kNone : !jumps(from) || from.not_taken != 0) {
      add(node_at(end), {&from, Way::Kind::kOn, nullptr, from.not_taken});
    }
    if (!jumps(from)) {
      if (!is_call(from)) return;
      const uint32_t pad = node_at(function_.image->functions().landing_pad(end - 1));
      if (pad != kNone) add(pad, {&from, Way::Kind::kThrow});
    } else if (from.is_indirect()) {
      // Sorted, since the order of the edges decides which cycles with two ways in are found.
      std::vector<std::pair<uint32_t, const Place*>> targets;
      for (const auto& [place, count] : from.targets) {
        if (place == nullptr) continue;
        const bool is_own =
            place->function == function_.function && place->image == function_.image;
        targets.emplace_back(is_own ? node_at(place->position) : kNone, place);
      }
      std::ranges::sort(targets);
      for (const auto& [to, place] : targets) {
        add(to, {&from, Way::Kind::kTaken, place, from.targets.at(place)});
      }
    } else if (from.taken != 0) {
      add(node_at(target_of(from.decoded, *function_.image, from.position())),
          {&from, Way::Kind::kTaken, nullptr, from.taken});
    }
  }

  void search(uint32_t root) {
    std::vector<std::pair<uint32_t, size_t>> path;  // each node with its next edge
    const auto enter = [&](uint32_t node) {
      if (node == kNone || nodes_[node].root != kNone) return;
      nodes_[node].root = root;
      nodes_[node].first = reached_++;
      path.emplace_back(node, 0);
    };
    for (enter(root); !path.empty();) {
      Node& node = nodes_[path.back().first];
      if (const size_t edge = path.back().second++; edge < node.out.size()) {
        enter(node.out[edge].node);
      } else {
        node.end = reached_;
        path.pop_back();
      }
    }
  }

  bool descends(uint32_t node, uint32_t from) const {
    return nodes_[node].first >= nodes_[from].first && nodes_[node].first < nodes_[from].end;
  }

  const FunctionCounts& function_;
  std::vector<Node> nodes_;
  uint32_t reached_ = 0;
};

}  // namespace

std::vector<Loop> find_loops(const FunctionCounts& function) {
  Graph graph(function);
  std::vector<Loop> loops;
  for (uint32_t node = 0; node < function.instructions.size(); ++node) {
    if (std::optional<Loop> loop = graph.loop_at(node)) loops.push_back(std::move(*loop));
  }
  return loops;
}

}  // namespace branchline::query::code
