#include "query/fleet/stacks.h"

namespace branchline::query::fleet {

Stacks stacks_of(const StackTree& weights, BuildKeys& keys) {
  const calls::CallTree& tree = weights.tree();
  Stacks stacks;
  std::unordered_map<const calls::Function*, uint32_t> numbers;
  std::vector<uint32_t> nodes(tree.size());
  for (StackTree::Node node = 1; node < tree.size(); ++node) {
    const auto [number, is_new] = numbers.try_emplace(&tree.function(node));
    if (is_new) number->second = stacks.catalog().add(tree.function(node), keys);
    nodes[node] = stacks.add(nodes[tree.parent(node)], number->second, weights.own_weight(node));
  }
  return stacks;
}

NamedStacks::NamedStacks(const Stacks& stacks, Weight weight, bool reverses)
    : functions(stacks.catalog()), weights(weight) {
  std::vector<StackTree::Node> nodes(stacks.nodes().size());
  for (size_t at = 1; at < nodes.size(); ++at) {
    const auto& [parent, function, sum] = stacks.nodes()[at];
    nodes[at] = weights.child(nodes[parent], functions[function]);
    weights.add(nodes[at], sum);
  }
  if (reverses) weights.reverse(functions.made_up(kMoreCallers, calls::Role::kPlain), false);
}

}  // namespace branchline::query::fleet
