// No tree is built. A node is a range of paths that agree up to some depth, and is split only if
// it will be shown, so the many small branches below the threshold cost next to nothing.

#include "perf_compat/report/call_graph.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "base/wording.h"
#include "perf_compat/report/stable_map.h"

namespace branchline::perf_compat::report {
namespace {

using Style = CallGraphSettings::Style;
using Value = CallGraphSettings::Value;

constexpr size_t kLongestName = 1023;  // perf cuts them here
constexpr size_t kMargin = 12;
constexpr std::string_view kOpenColumn = "|          ";
constexpr std::string_view kClosedColumn = "           ";

// Paths that agree on their frames before `end`. Those from `begin` on are the node's own.
struct Node {
  std::span<Path> paths;
  size_t begin = 0;
  size_t end = 0;
  Weight total;
  Weight ending;  // of the paths that go no further
};

using Identity = std::tuple<const symbols::Image*, const symbols::Symbol*, uint64_t>;

Identity identity(const FunctionOrAddress& place) {
  return {place.image, place.symbol, place.address};
}

struct IdentityHash {
  size_t operator()(const Identity& frame) const {
    return mix(bits(std::get<1>(frame)), std::get<2>(frame));
  }
};

// The places of a node's paths can differ in what a graph does not show, so none of that decides.
bool listed_before(const FunctionOrAddress& left, const FunctionOrAddress& right) {
  return precedes({left.image, left.symbol, left.address},
                  {right.image, right.symbol, right.address});
}

// The node of paths that agree at `depth`, stretched for as long as all go on together.
Node make_node(std::span<Path> paths, size_t depth) {
  Node node = {paths, depth, depth + 1};
  const auto goes_along = [&](const Path& path) {
    return path.size > node.end && identity(path[node.end]) == identity(paths[0][node.end]);
  };
  while (std::ranges::all_of(paths, goes_along)) ++node.end;
  for (const Path& path : paths) {
    node.total += path.weight;
    if (path.size == node.end) node.ending += path.weight;
  }
  return node;
}

// The children with at least `least` events, heaviest first. They take over the node's paths.
std::vector<Node> children_of(const Node& node, uint64_t least) {
  const size_t depth = node.end;
  struct Branch {
    uint64_t period = 0;
    size_t paths = 0;
    Path* next = nullptr;  // where its next path goes, if it is shown
  };
  StableMap<Identity, Branch, IdentityHash> branches;
  std::vector<std::pair<Path, Branch*>> longer;
  longer.reserve(node.paths.size());
  const FunctionOrAddress* place = nullptr;
  Branch* branch = nullptr;
  for (const Path& path : node.paths) {
    if (path.size <= depth) continue;
    if (&path[depth] != place) {
      place = &path[depth];
      branch = &branches[identity(*place)].second;
    }
    branch->period += path.weight.period;
    ++branch->paths;
    longer.emplace_back(path, branch);
  }

  // A counting sort, which keeps paths in their order in memory and drops the light ones.
  std::vector<std::span<Path>> ranges;
  Path* free = node.paths.data();
  for (auto& [frame, heavy] : branches) {
    if (heavy.period < least) continue;
    ranges.emplace_back(free, heavy.paths);
    heavy.next = std::exchange(free, free + heavy.paths);
  }
  for (const auto& [path, owner] : longer) {
    if (owner->next != nullptr) *owner->next++ = path;
  }

  std::vector<Node> children;
  children.reserve(ranges.size());
  for (const std::span<Path> range : ranges) children.push_back(make_node(range, depth));
  std::ranges::sort(children, [&](const Node& left, const Node& right) {
    if (left.total.period != right.total.period) return left.total.period > right.total.period;
    return listed_before(left.paths[0][depth], right.paths[0][depth]);
  });
  return children;
}

class Printer {
 public:
  Printer(std::string& out, uint64_t total_period, const Settings& settings)
      : out_(out),
        total_period_(total_period),
        settings_(settings),
        graph_(settings.graph),
        relative_(graph_.style == Style::kFractal) {}

  void print_tree(const Node& root, uint64_t row_period);
  void print_list(const Node& root);

 private:
  struct Ending {
    Path path;
    Weight own;
    Weight with_longer;
    size_t number;  // in the tree's order, which settles ties
  };

  uint64_t least_under(const Node& node) const;
  void print_name(const FunctionOrAddress& place);
  void print_value(Weight weight, uint64_t whole);
  void print_children(const Node& parent, const std::vector<Node>& children, uint64_t whole,
                      const std::string& indent);
  void collect_endings(const Node& node, std::vector<Ending>& endings) const;

  std::string& out_;
  uint64_t total_period_;
  const Settings& settings_;
  const CallGraphSettings& graph_;
  bool relative_;
};

uint64_t Printer::least_under(const Node& node) const {
  const double share = graph_.threshold / 100;
  const double least = relative_ ? std::ceil((node.total.period - node.ending.period) * share)
                                 : total_period_ * share;
  return least < 0x1p64 ? static_cast<uint64_t>(least) : UINT64_MAX;
}

void Printer::print_name(const FunctionOrAddress& place) {
  if (place.symbol != nullptr) {
    out_ += cut(place.symbol->name, kLongestName);
  } else if (place.address != 0) {
    append(out_, "{:#x}", place.address);
  } else {
    out_ += '0';
  }
}

void Printer::print_value(Weight weight, uint64_t whole) {
  if (graph_.value == Value::kPercent) {
    append(out_, "{:.2f}%", whole != 0 ? weight.period * 100.0 / whole : 0.0);
  } else {
    append(out_, "{}", graph_.value == Value::kPeriod ? weight.period : weight.samples);
  }
}

void Printer::print_children(const Node& parent, const std::vector<Node>& children, uint64_t whole,
                             const std::string& indent) {
  Weight rest = {whole, parent.total.samples - parent.ending.samples};
  for (size_t i = 0; i < children.size(); ++i) {
    const Node& child = children[i];
    rest.period -= child.total.period;
    rest.samples -= child.total.samples;
    const bool last = i + 1 == children.size() && (!relative_ || rest.period == 0);
    const std::string inner = indent + std::string(last ? kClosedColumn : kOpenColumn);
    append(out_, "{}{}\n{}{}--", indent, kOpenColumn, indent, last ? ' ' : '|');
    print_value(child.total, whole);
    out_ += "--";
    for (size_t depth = child.begin; depth < child.end; ++depth) {
      if (depth != child.begin) out_ += inner;
      print_name(child.paths[0][depth]);
      out_ += '\n';
    }
    print_children(child, children_of(child, least_under(child)),
                   relative_ ? child.total.period - child.ending.period : whole, inner);
    if (i + 1 == graph_.print_limit) break;
  }

  if (!relative_ || rest.period == 0 || rest.period == whole) return;
  if (graph_.value == Value::kCount && rest.samples == 0) return;
  append(out_, "{} --", indent);
  print_value(rest, whole);
  out_ += "--[...]\n";
}

void Printer::print_tree(const Node& root, uint64_t row_period) {
  const size_t start = out_.size();
  std::string indent(kMargin, ' ');
  const std::vector<Node> top = children_of(root, least_under(root));
  // A trunk that carries the whole row needs no figure.
  const bool has_trunk = top.size() == 1 && top[0].total.period == row_period;
  if (has_trunk) {
    const size_t first = settings_.sorted_by_symbol ? 1 : 0;
    for (size_t depth = first; depth < top[0].end; ++depth) {
      if (depth == first) {
        append(out_, "{0}|\n{0}---", indent);
        indent += "   ";
      } else {
        out_ += indent;
      }
      print_name(top[0].paths[0][depth]);
      out_ += '\n';
      if (depth + 1 - first == graph_.print_limit) break;
    }
  }
  print_children(has_trunk ? top[0] : root,
                 has_trunk ? children_of(top[0], least_under(top[0])) : top,
                 relative_ ? row_period : total_period_, indent);
  if (out_.size() != start) out_ += '\n';
}

void Printer::collect_endings(const Node& node, std::vector<Ending>& endings) const {
  const uint64_t least = least_under(node);
  if (node.ending.period != 0 && node.ending.period >= least) {
    Path path = node.paths[0];
    path.size = node.end;
    endings.push_back({path, node.ending, node.total, endings.size()});
  }
  for (const Node& child : children_of(node, least)) collect_endings(child, endings);
}

void Printer::print_list(const Node& root) {
  std::vector<Ending> endings;
  collect_endings(root, endings);
  std::ranges::sort(endings, {},
                    [](const Ending& it) { return std::pair(~it.own.period, it.number); });
  if (graph_.print_limit != 0 && endings.size() > graph_.print_limit) {
    endings.resize(graph_.print_limit);
  }
  const bool folded = graph_.style == Style::kFolded;
  const std::string separator = settings_.separator.empty() ? ";" : settings_.separator;
  for (const Ending& ending : endings) {
    if (!folded) out_ += kClosedColumn;
    print_value(folded ? ending.own : ending.with_longer, total_period_);
    for (size_t depth = 0; depth < ending.path.size; ++depth) {
      if (folded) {
        out_ += depth == 0 ? " " : separator;
      } else {
        out_ += "\n                ";
      }
      print_name(ending.path[depth]);
    }
    out_ += folded ? "\n" : "\n\n";
  }
}

}  // namespace

Path Path::of(const Stack& stack, const CallGraphSettings& settings, Weight weight) {
  const uint32_t size = std::min(stack.size(), settings.max_depth);
  if (settings.order == CallGraphSettings::Order::kCaller) return {&stack.back(), size, -1, weight};
  return {stack.data(), size, 1, weight};
}

void append_call_graph(std::string& out, std::vector<Path> paths, uint64_t row_period,
                       uint64_t total_period, const Settings& settings) {
  Node root = {paths};
  for (const Path& path : paths) root.total += path.weight;
  Printer printer(out, total_period, settings);
  if (settings.graph.style == Style::kFlat || settings.graph.style == Style::kFolded) {
    printer.print_list(root);
  } else {
    printer.print_tree(root, row_period);
  }
}

}  // namespace branchline::perf_compat::report
